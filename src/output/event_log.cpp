#include "output/event_log.h"

#include <unistd.h>

#include "base/file.h"
#include "model/event_codec.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxLineSize = 16 << 20;

Status take_line(JsonDocument& document, std::string_view line, const std::string& place,
                 const std::function<void(Result<Event>)>& visit) {
  if (line.find_first_not_of(" \r") == std::string_view::npos) return Ok{};
  const auto object = document.parse(line);
  if (object && object->has("class_uid")) {
    return fail(
        "{}: it is OCSF, as from events_format: ocsf; take cuwarden's own events out of "
        "the log with `jq -c '.unmapped // .'`",
        place);
  }
  if (const uint64_t schema = object ? object->number("schema") : 0; schema > kEventSchema) {
    return fail("{}: it has schema {}, and this cuwarden reads up to {}; upgrade cuwarden", place,
                schema, kEventSchema);
  }
  auto event = object ? decode_event(*object) : std::nullopt;
  if (const Status whole = object ? document.check() : object.error(); !whole) {
    visit(fail("{}: {}", place, whole.error().message));
  } else if (event) {
    visit(std::move(*event));
  }
  return Ok{};
}

}  // namespace

Status read_event_log(const std::string& path, const std::function<void(Result<Event>)>& visit) {
  JsonDocument document;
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
      TRY(take_line(document, Bytes(text).substr(start, end - start),
                    fmt::format("{}: line {}", path, ++number), visit));
      start = end + 1;
    }
    text.erase(0, start);
    if (text.size() > kMaxLineSize) return fail("{}: it is no event log: a line is too long", path);
  }
  return Ok{};
}

}  // namespace cuwarden
