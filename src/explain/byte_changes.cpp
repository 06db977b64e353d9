#include "explain/byte_changes.h"

#include <bit>
#include <map>

#include "base/text.h"
#include "explain/images.h"
#include "gpucode/anonymous_names.h"
#include "gpucode/cubin.h"
#include "gpucode/ptx_text.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxKeptChanges = 8;
constexpr size_t kMaxQuotedLine = 100;

void note(ByteChanges& changes, ByteChange change) {
  if (changes.count++ < kMaxKeptChanges) changes.first.push_back(std::move(change));
}

size_t common_start(Bytes left, Bytes right) {
  return std::mismatch(left.begin(), left.end(), right.begin(), right.end()).first - left.begin();
}

std::string how_they_differ(const Section& before, const Section& after) {
  if (before.size != after.size || before.data.size() != after.data.size()) {
    return fmt::format("the section has {} instead of {}", counted(after.size, "byte"),
                       before.size);
  }
  uint64_t bytes = 0;
  uint64_t bits = 0;
  for (size_t i = 0; i < after.data.size(); ++i) {
    const int flipped = std::popcount(static_cast<uint8_t>(before.data[i] ^ after.data[i]));
    bits += flipped;
    bytes += flipped != 0 ? 1 : 0;
  }
  if (bits == 1) return "1 bit differs";
  return fmt::format("{} of {} {}", bytes, counted(after.size, "byte"),
                     bytes == 1 ? "differs" : "differ");
}

std::string symbol_at(const Cubin& cubin, const Section& section, uint64_t offset) {
  const size_t index = &section - cubin.sections.data();
  std::string_view name;
  for (const Section& table : cubin.sections) {
    if (table.type != SHT_SYMTAB || table.link >= cubin.sections.size()) continue;
    for_each_record<Elf64_Sym>(table.data, [&](const Elf64_Sym& symbol) {
      if (symbol.st_shndx != index || ELF64_ST_TYPE(symbol.st_info) == STT_SECTION ||
          offset < symbol.st_value || offset - symbol.st_value >= symbol.st_size) {
        return;
      }
      // A kernel's symbol also spans the device functions that were put in its section.
      if (name.empty() || (symbol.st_other & kEntryPointMark) != 0)
        name = string_at(cubin.sections[table.link].data, symbol.st_name).value_or("");
    });
  }
  return std::string(name);
}

Status compare_cubins(const std::string& image, Bytes original, Bytes bytes, ByteChanges& changes) {
  const Cubin before = TRY(parse_cubin(original));
  const Cubin after = TRY(parse_cubin(bytes));
  // Names repeat, and then pair off in their order.
  std::multimap<std::string, const Section*> old_sections;
  for (const Section& section : before.sections)
    old_sections.emplace(stable_name(section.title), &section);
  for (const bool wants_contents : {true, false}) {
    for (const Section& section : after.sections) {
      const bool is_contents = section.is_code() || section.is_data();
      const bool is_attributes =
          !is_contents &&
          (section.type == kInfoSection ||
           (section.is_relocations() && search(section.title, "debug") == Bytes::npos));
      if (wants_contents ? !is_contents : !is_attributes) continue;
      const std::string title = stable_name(section.title);
      const auto found = old_sections.lower_bound(title);
      if (found == old_sections.end() || found->first != title) {
        if (is_contents) {
          note(changes,
               {image, title, "", 0, "the module has a section that the original lacks: " + title});
        }
        continue;
      }
      const Section& old = *old_sections.extract(found).mapped();
      if (old.size == section.size && old.data == section.data) continue;
      if (changes.count >= kMaxKeptChanges) {
        ++changes.count;
        continue;
      }
      const size_t offset = common_start(old.data, section.data);
      note(changes, {image, title, symbol_at(after, section, offset), offset,
                     how_they_differ(old, section)});
    }
  }
  return Ok{};
}

std::string line_around(std::string_view text, size_t offset) {
  text.remove_prefix(text.substr(0, offset).rfind('\n') + 1);
  return shorten(text.substr(0, text.find('\n')), kMaxQuotedLine);
}

Status compare_ptx(const std::string& image, Bytes original, Bytes bytes, ByteChanges& changes) {
  const std::string before = stable_name(TRY(strip_ptx(up_to_nul(original))).text);
  const std::string after = stable_name(TRY(strip_ptx(up_to_nul(bytes))).text);
  if (before == after) return Ok{};
  const size_t offset = common_start(before, after);
  note(changes,
       {.image = image,
        .what = fmt::format("the first line that differs is `{}`, where the original has `{}`",
                            line_around(after, offset), line_around(before, offset))});
  return Ok{};
}

}  // namespace

Result<ByteChanges> byte_changes(Bytes original, Bytes module) {
  const std::vector<FatbinEntry> old_images = TRY(images_of(original));
  std::multimap<std::string, const FatbinEntry*> unpaired;
  for (const FatbinEntry& old : old_images) unpaired.emplace(old.arch + " " + old.kind, &old);
  Unpacker old_unpacker;
  Unpacker unpacker;
  ByteChanges changes;
  for (const FatbinEntry& image : TRY(images_of(module))) {
    const std::string name = image.arch + " " + image.kind;
    const auto found = unpaired.lower_bound(name);
    if (found == unpaired.end() || found->first != name) continue;
    const FatbinEntry& old = *unpaired.extract(found).mapped();
    if (old.stored == image.stored) continue;
    if (image.format != old.format) {
      note(changes,
           {.image = name, .what = "the image is in a different format from the original"});
      continue;
    }
    if (image.format == Format::kOther) {
      note(changes,
           {.image = name, .what = "the image differs, and cuwarden cannot parse its format"});
      continue;
    }
    const Bytes before = TRY(old_unpacker.unpack(old.compression, old.stored, old.unpacked_size));
    const Bytes after = TRY(unpacker.unpack(image.compression, image.stored, image.unpacked_size));
    TRY((image.format == Format::kCubin ? compare_cubins : compare_ptx)(name, before, after,
                                                                        changes));
  }
  return changes;
}

}  // namespace cuwarden
