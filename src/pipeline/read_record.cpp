#include "pipeline/read_record.h"

#include "base/text.h"
#include "baseline/records.h"
#include "gpucode/mining/traits.h"
#include "gpucode/module_reader.h"
#include "model/event_codec.h"

namespace cuwarden {

Result<ModuleRecord> read_record(Bytes bytes, Traits traits) {
  try {
    ModuleReader reader;
    SearchedModule read = traits == Traits::kFind ? TRY(reader.read_with_traits(bytes))
                                                  : SearchedModule{TRY(reader.read(bytes)), {}};
    ModuleRecord record = record_of(read.module);
    record.traits = std::move(read.traits);
    record.triton = triton_marks(bytes);
    return record;
  } catch (const std::bad_alloc&) {
    return fail("there is not enough memory to read it");
  }
}

Result<ModuleRecord> with_traits(ModuleRecord record, Bytes bytes) {
  record.traits = TRY(mining_traits(bytes));
  return record;
}

Result<std::string> describe_module(Bytes module, Traits traits) {
  ModuleRecord record = TRY(read_record(module, traits));
  record.sources.insert({std::string(kLearned)});  // The format wants one.
  JsonLine signs;
  signs.objects("mining_traits", record.traits, [&](const MiningTrait& trait) {
    signs.field("kernel", trait.kernel).field("sign", trait.sign);
  });
  if (const auto& marks = record.triton) {
    signs.field("triton_assembler", marks->assembler).field("triton_folder", marks->source_folder);
  }
  return module_line({}, record) + kernels_line({}, record.detail) + signs.finish();
}

Result<ModuleRecord> parse_description(std::string_view description) {
  const auto lines = split(description, "\n");
  const Error senseless{"the worker's answer makes no sense"};
  if (lines.size() != 3) return senseless;
  JsonDocument document;
  ModuleRecord record = parse_module(TRY(document.parse(lines[0])));
  TRY(document.check());
  record.sources.clear();
  record.detail = parse_kernels(TRY(document.parse(lines[1])));
  TRY(document.check());
  const JsonObject signs = TRY(document.parse(lines[2]));
  if (signs.has("triton_assembler")) {
    record.triton = {std::string(signs.text("triton_assembler")),
                     std::string(signs.text("triton_folder"))};
  }
  record.traits = read_traits(signs);
  TRY(document.check());
  if (record.detail.images.size() != record.images.size()) return senseless;
  return record;
}

}  // namespace cuwarden
