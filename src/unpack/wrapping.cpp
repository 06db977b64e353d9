#include "unpack/wrapping.h"

#include <archive.h>

#include "unpack/archive_detection.h"
#include "unpack/closed_formats.h"
#include "unpack/own_bytes.h"
#include "unpack/sif.h"
#include "unpack/squashfs.h"

namespace cuwarden {
namespace {

using Kind = Wrapping::Kind;

// Less than this unpacks to no module and no archive.
constexpr size_t kMinWrappedSize = 20;

Wrapping detect_container(Bytes bytes, bool is_whole) {
  if (bytes.size() < kMinWrappedSize || !closed_format_by_start(bytes).empty()) return {};
  if (is_squashfs(bytes)) return {Kind::kSquashfs};
  if (is_sif(bytes)) return {Kind::kSif};
  if (const auto compression = detect_compression(bytes, is_whole))
    return {Kind::kCompression, *compression};
  if (const auto family = detect_archive(bytes, is_whole)) return {Kind::kArchive, *family};
  return {};
}

bool is_found_by_its_end(const Wrapping& wrapping, Bytes bytes) {
  return wrapping.is_archive(ARCHIVE_FORMAT_ZIP) && !bytes.starts_with("PK");
}

std::optional<uint64_t> end_of_script(Bytes bytes, bool is_whole) {
  const std::vector<size_t> starts = possible_payload_starts(bytes);
  for (const size_t start : starts) {
    const Bytes rest = bytes.substr(start);
    const Wrapping wrapping = detect_container(rest, is_whole);
    if (end_of_program(rest) || !closed_format_by_start(rest).empty() ||
        (wrapping.kind != Kind::kNone && !is_found_by_its_end(wrapping, rest))) {
      return start;
    }
  }
  if (starts.empty() || !bytes.starts_with("#!")) return std::nullopt;
  return starts.back();
}

}  // namespace

Wrapping detect_wrapping(Bytes bytes, bool is_whole) {
  std::optional<uint64_t> own_size = end_of_program(bytes);
  if (own_size && is_whole && *own_size >= bytes.size()) return {};
  const Wrapping wrapping = detect_container(bytes, is_whole);
  const bool is_zip_after_other_bytes = is_found_by_its_end(wrapping, bytes);
  if (!own_size) {
    if (wrapping.kind != Kind::kNone && !is_zip_after_other_bytes) return wrapping;
    own_size = end_of_script(bytes, is_whole);
  }
  if (!own_size) return wrapping;
  // A zip file may count its offsets from the start of the script or program, so it is opened with
  // them. But it may also be the last member of the archive that follows them.
  if (is_zip_after_other_bytes) {
    const Wrapping next = detect_container(bytes.substr(*own_size), is_whole);
    if (next.kind == Kind::kNone || next.is_archive(ARCHIVE_FORMAT_ZIP)) return wrapping;
  }
  return {.own_size = *own_size};
}

std::string_view why_code_may_be_hidden(Bytes file) {
  for (const std::string_view reason : {closed_program(file), closed_format_by_start(file)}) {
    if (!reason.empty()) return reason;
  }
  const Wrapping wrapping = detect_wrapping(file, true);
  if (wrapping.kind == Kind::kNone && wrapping.own_size >= file.size())
    return closed_format_by_end(file, file.size());
  return "it is packed or has a payload, which `scan` and `verify` read";
}

}  // namespace cuwarden
