#include "scan/file_kind.h"

#include "scan/metadata.h"

namespace cuwarden {
namespace {

using namespace std::string_view_literals;
using Patterns = std::initializer_list<std::string_view>;

bool starts_with_any(Bytes bytes, Patterns starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](Bytes start) { return bytes.starts_with(start); });
}

bool ends_with_any(std::string_view path, Patterns endings) {
  return std::any_of(endings.begin(), endings.end(),
                     [&](Bytes ending) { return path.ends_with(ending); });
}

bool is_compressed(Bytes head) {
  return starts_with_any(head,
                         {"\x1F\x8B\x08", "\xFD\x37\x7A\x58\x5A\x00"sv, "\x28\xB5\x2F\xFD"}) ||
         (head.starts_with("BZh") && slice(head, 4, 6) == "1AY&SY");
}

}  // namespace

FileKind kind_of_file(std::string_view path, Bytes head, bool was_named) {
  // Anything may come before a zip file's first member, so a package goes by its name alone.
  if (!head.empty() && ends_with_any(path, {".whl", ".conda", ".pyz"})) return FileKind::kZip;
  if (head.starts_with("PK\x03\x04") &&
      (was_named || ends_with_any(path, {".zip", ".egg", ".jar"})))
    return FileKind::kZip;
  if (slice(head, 257, 5) == "ustar") return FileKind::kArchive;
  if (is_compressed(head)) {
    const bool expected =
        was_named || is_image_part(path) ||
        ends_with_any(path, {".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst"});
    return expected ? FileKind::kArchive : FileKind::kCompressed;
  }
  const bool unsupported =
      starts_with_any(head, {"!<arch>\ndebian-binary", "\xED\xAB\xEE\xDB", "7z\xBC\xAF\x27\x1C",
                             "\x04\x22\x4D\x18", "hsqs"});
  return unsupported ? FileKind::kUnsupported : FileKind::kPlain;
}

}  // namespace cuwarden
