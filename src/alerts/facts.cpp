#include "alerts/facts.h"

#include "base/text.h"
#include "model/event_codec.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxCommandSize = 4096;

std::vector<std::string> shortened(const std::vector<std::string>& command) {
  std::vector<std::string> words;
  size_t size = 0;
  for (const std::string& word : command) {
    if (size >= kMaxCommandSize) {
      words.emplace_back("...");
      break;
    }
    size += words.emplace_back(shorten(word, kMaxCommandSize - size)).size() + 1;
  }
  return words;
}

}  // namespace

void write_process(JsonLine& line, const SeenProcess& seen) {
  const Process& process = seen.process;
  line.field("host", seen.host).field("pid", process.pid).field_unless_empty("exe", process.exe);
  if (process.start_time) line.field("start_time", time_text(*process.start_time));
  if (process.uid) line.field("uid", *process.uid);
  line.values_unless_empty("command", shortened(process.command));
  line.objects("parents", process.parents, [&](const Ancestor& parent) {
    line.field("pid", parent.pid).field("name", parent.name);
  });
  write_container(line, process.container);
  write_slurm(line, process.slurm);
  line.field_unless_empty("cgroup", process.cgroup).field_unless_empty("user", process.user);
  if (const auto& pod = process.pod) {
    line.object("pod", [&] {
      line.field("namespace", pod->name_space).field("name", pod->name).field("uid", pod->uid);
      line.field_unless_empty("owner", pod->owner);
    });
  }
}

std::string encode_process(const SeenProcess& seen) {
  JsonLine line;
  write_process(line, seen);
  return line.finish();
}

Result<SeenProcess> decode_process(std::string_view text) {
  JsonDocument document;
  const JsonObject object = TRY(document.parse(text));
  SeenProcess seen{.host = std::string(object.text("host"))};
  Process& process = seen.process;
  process.pid = static_cast<pid_t>(object.number("pid"));
  process.exe = object.optional_text("exe");
  process.start_time = parse_time(object.optional_text("start_time"));
  if (object.has("uid")) process.uid = object.number("uid");
  process.command = object.optional_texts("command");
  for (const JsonObject& parent : object.objects("parents")) {
    process.parents.push_back(
        {static_cast<pid_t>(parent.number("pid")), std::string(parent.text("name"))});
  }
  read_identity(object, process);
  TRY(document.check());
  return seen;
}

void write_examination(JsonLine& line, const SeenModule& seen) {
  if (seen.module.provenance) line.field("provenance", name_of(*seen.module.provenance));
  write_holder(line, seen.holder);
  if (seen.is_from_stock_generator) line.flag("stock_generator", true);
  line.field_unless_empty("not_examined", seen.not_examined);
}

std::string encode_module(const SeenModule& seen) {
  JsonLine line;
  line.field("format", name_of(seen.module.format)).field("size", seen.module.size);
  if (seen.module.origin) line.field("origin", name_of(*seen.module.origin));
  line.field("time", time_text(seen.time)).field("api", seen.api).field("reason", seen.reason);
  line.field_unless_empty("caller", seen.caller).values_unless_empty("kernels", seen.kernels);
  if (seen.nearest) line.field("nearest", digest_text(*seen.nearest));
  line.field_unless_empty("nearest_path", seen.nearest_path);
  write_examination(line, seen);
  line.objects("mining_traits", seen.traits, [&](const MiningTrait& trait) {
    line.field("kernel", trait.kernel).field("sign", trait.sign);
  });
  return line.finish();
}

Result<SeenModule> decode_module(std::string_view text) {
  JsonDocument document;
  const JsonObject object = TRY(document.parse(text));
  SeenModule seen;
  seen.module.format = parse_format(object.text("format")).value_or(Format::kOther);
  seen.module.size = object.number("size");
  seen.module.origin = parse_origin(object.optional_text("origin"));
  seen.time = parse_time(object.optional_text("time")).value_or(Time());
  seen.api = object.text("api");
  seen.reason = object.text("reason");
  seen.caller = object.optional_text("caller");
  seen.kernels = object.optional_texts("kernels");
  seen.nearest = parse_digest(object.optional_text("nearest"));
  seen.nearest_path = object.optional_text("nearest_path");
  seen.traits = read_traits(object);
  seen.module.provenance = parse_provenance(object.optional_text("provenance"));
  seen.holder = read_holder(object);
  seen.is_from_stock_generator = object.optional_flag("stock_generator");
  seen.not_examined = object.optional_text("not_examined");
  TRY(document.check());
  return seen;
}

}  // namespace cuwarden
