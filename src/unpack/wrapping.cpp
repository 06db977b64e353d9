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
constexpr size_t kPaddedBlockSize = 512;

Wrapping detect_container(Bytes bytes, bool is_whole) {
  if (bytes.size() < kMinWrappedSize) return {};
  if (is_squashfs(bytes)) return {Kind::kSquashfs};
  if (is_sif(bytes)) return {Kind::kSif};
  if (const auto compression = detect_compression(bytes, is_whole))
    return {Kind::kCompression, *compression};
  if (!closed_format_by_start(bytes).empty()) return {};
  if (const auto family = detect_archive(bytes, is_whole)) return {Kind::kArchive, *family};
  return {};
}

bool is_found_by_its_end(const Wrapping& wrapping, Bytes bytes) {
  return wrapping.is_archive(ARCHIVE_FORMAT_ZIP) && !starts_as_zip(bytes);
}

std::optional<uint64_t> end_of_script(Bytes bytes, bool is_whole) {
  const std::vector<size_t> lines = possible_payload_starts(bytes);
  std::vector<size_t> starts = lines;
  // A script may be padded to whole blocks, and an empty tar file is nothing but padding.
  if (!lines.empty() || bytes.starts_with('\0')) {
    const size_t padded = bytes.find_first_not_of('\0', bytes.find('\0'));
    if (padded != Bytes::npos && padded % kPaddedBlockSize == 0) starts.push_back(padded);
  }
  for (const size_t start : starts) {
    const Bytes rest = bytes.substr(start);
    const Wrapping wrapping = detect_container(rest, is_whole);
    if (end_of_program(rest) || !closed_format_by_start(rest).empty() ||
        (wrapping.kind != Kind::kNone && !is_found_by_its_end(wrapping, rest))) {
      return start;
    }
  }
  if (lines.empty() || !bytes.starts_with("#!")) return std::nullopt;
  return lines.back();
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
  // them.
  if (is_zip_after_other_bytes && starts_as_zip(bytes.substr(*own_size))) return wrapping;
  return {.own_size = *own_size};
}

std::string_view why_code_may_be_hidden(Bytes file) {
  if (const std::string_view reason = closed_program(file); !reason.empty()) return reason;
  const Wrapping wrapping = detect_wrapping(file, true);
  if (wrapping.kind == Kind::kNone) {
    if (const std::string_view reason = closed_format_by_start(file); !reason.empty())
      return reason;
    if (wrapping.own_size >= file.size()) return closed_format_by_end(file, file.size());
    const Bytes rest = file.substr(wrapping.own_size);
    if (detect_container(rest, true).kind == Kind::kNone)
      return looks_packed(rest) ? kUnknownPayload : "";
  }
  // A static library starts with its table of symbols, and its objects lie open in it.
  if (file.starts_with("!<arch>\n/")) return {};
  return "it is packed or has a payload, which `scan` and `verify` look into";
}

}  // namespace cuwarden
