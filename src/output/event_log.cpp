#include "output/event_log.h"

#include <unistd.h>

#include "base/file.h"
#include "output/json_sink.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxLineSize = 16 << 20;

Process process_of(const JsonObject& event) {
  Process process;
  if (event.has("process")) {
    const JsonObject fields = event.object("process");
    process.pid = static_cast<pid_t>(fields.number("pid"));
    process.start_time = parse_time(fields.optional_text("start_time"));
    process.exe = fields.optional_text("exe");
  }
  if (event.has("container")) process.container.id = event.object("container").text("id");
  return process;
}

Gap gap_of(const JsonObject& event, GapKind kind) {
  Gap gap{.kind = kind,
          .reason = std::string(event.text("reason")),
          .path = std::string(event.optional_text("path")),
          .count = event.has("count") ? event.number("count") : 0,
          .workload = std::string(event.optional_text("workload"))};
  if (event.has("process")) gap.process = process_of(event);
  return gap;
}

}  // namespace

LoadEvent EventLog::module_of(const JsonObject& event) {
  LoadEvent load{.load_id = event.has("load_id") ? event.number("load_id") : 0,
                 .api = *calls_.emplace(event.optional_text("api")).first,
                 .process = process_of(event),
                 .caller = std::string(event.optional_text("caller"))};
  const JsonObject module = event.object("module");
  load.module = {parse_digest(module.optional_text("digest")),
                 parse_format(module.text("format")).value_or(Format::kOther),
                 module.number("size"), parse_origin(module.optional_text("origin")),
                 std::string(module.optional_text("path"))};
  if (module.has("digest") && !load.module.digest) module.reject("digest");
  Verdict& verdict = load.verdict;
  for (size_t i = 0; i < kVerdictNames.size(); ++i) {
    if (kVerdictNames.at(i) == event.optional_text("verdict"))
      verdict.kind = static_cast<VerdictKind>(i);
  }
  verdict.reason = event.optional_text("reason");
  verdict.workload = event.optional_text("workload");
  verdict.baseline = parse_digest(event.optional_text("baseline")).value_or(Digest{});
  verdict.generator = parse_digest(event.optional_text("generator"));
  verdict.generator_kind = event.optional_text("generator_kind");
  return load;
}

Status EventLog::take_line(std::string_view line, const Visitor& visit, const std::string& place) {
  if (line.find_first_not_of(" \r") == std::string_view::npos) return Ok{};
  const auto deliver_unless_damaged = [&](const auto& deliver) -> Status {
    if (const Status whole = document_.check(); !whole) {
      visit.damaged_line(fail("{}: {}", place, whole.error().message));
    } else {
      deliver();
    }
    return Ok{};
  };
  const auto event = document_.parse(line);
  if (!event) {
    visit.damaged_line(fail("{}: {}", place, event.error().message));
    return Ok{};
  }
  if (const uint64_t schema = event->number("schema"); schema > kEventSchema) {
    return fail("{}: it has schema {}, and this cuwarden reads up to {}; upgrade cuwarden", place,
                schema, kEventSchema);
  }
  const std::string_view type = event->text("type");
  if (type == "load" || (type == name_of(GapKind::kUndeclared) && event->has("module"))) {
    LoadEvent load = module_of(*event);
    return deliver_unless_damaged([&] { visit.module(std::move(load)); });
  }
  for (const GapKind kind : {GapKind::kUncovered, GapKind::kLost, GapKind::kUndeclared}) {
    if (type != name_of(kind)) continue;
    Gap gap = gap_of(*event, kind);
    return deliver_unless_damaged([&] { visit.gap(std::move(gap)); });
  }
  return deliver_unless_damaged([] {});
}

Status EventLog::read(const std::string& path, const Visitor& visit) {
  const FileDescriptor file =
      path == "-" ? FileDescriptor(dup(STDIN_FILENO)) : TRY(open_file(path, O_RDONLY));
  std::string text;
  std::string block(1 << 16, '\0');
  uint64_t number = 0;
  for (bool has_ended = false; !has_ended;) {
    const ssize_t size = ::read(file.get(), block.data(), block.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return system_error(path);
    has_ended = size == 0;
    const size_t searched = text.size();
    text += has_ended ? Bytes("\n") : Bytes(block).substr(0, size);
    size_t start = 0;
    for (size_t end = text.find('\n', searched); end != Bytes::npos; end = text.find('\n', start)) {
      TRY(take_line(Bytes(text).substr(start, end - start), visit,
                    fmt::format("{}: line {}", path, ++number)));
      start = end + 1;
    }
    text.erase(0, start);
    if (text.size() > kMaxLineSize) return fail("{}: it is no event log: a line is too long", path);
  }
  return Ok{};
}

}  // namespace cuwarden
