#include "unpack/archive_detection.h"

#include <archive_entry.h>

#include <span>

#include "base/text.h"
#include "unpack/libarchive.h"
#include "unpack/own_bytes.h"
#include "unpack/watchdog.h"

namespace cuwarden {
namespace {

// Some of libarchive's tests search all that they are handed, and others give up if that is much.
constexpr size_t kProbeBlockSize = 64 << 10;
// Random bytes are found not to be compressed data well before this.
constexpr size_t kMinTruncatedSize = 512;
constexpr size_t kMinUnpackedSize = 64;
constexpr size_t kLzmaHeaderSize = 13;
constexpr size_t kMaxUuencodePreamble = 1024;

// Hands libarchive the bytes, and does not let it seek.
struct Feed {
  Bytes bytes;
  bool was_asked_for_more = false;

  int open(archive* handle) { return archive_read_open(handle, this, nullptr, read, nullptr); }

  static la_ssize_t read(archive* /*handle*/, void* self, const void** block) {
    auto& feed = *static_cast<Feed*>(self);
    feed.was_asked_for_more = feed.bytes.empty();
    *block = feed.bytes.data();
    const size_t size = std::min(feed.bytes.size(), kProbeBlockSize);
    feed.bytes.remove_prefix(size);
    return static_cast<la_ssize_t>(size);
  }
};

bool has_weak_signature(int compression) {
  return compression == ARCHIVE_FILTER_LZMA || compression == ARCHIVE_FILTER_COMPRESS ||
         compression == ARCHIVE_FILTER_UU;
}

bool is_compressed_with(int compression, Bytes bytes, bool is_whole) {
  const ArchiveHandle handle = new_detecting_handle({&compression, 1});
  Feed feed{bytes};
  // Opening unpacks the first block, and so fails if that is damaged or is not all there.
  const bool is_open = feed.open(handle.get()) == ARCHIVE_OK;
  if (is_open && archive_filter_count(handle.get()) == 1) return false;
  if (!has_weak_signature(compression)) return true;
  // Zeros are valid lzma data, of any length.
  if (compression == ARCHIVE_FILTER_LZMA &&
      all_zero(bytes.substr(std::min(bytes.size(), kLzmaHeaderSize), kMinUnpackedSize)))
    return false;
  if (!is_open) {
    return compression == ARCHIVE_FILTER_LZMA && is_whole && feed.was_asked_for_more &&
           bytes.size() >= kMinTruncatedSize && !all_zero(bytes.substr(kMinTruncatedSize / 2));
  }
  archive_entry* entry = nullptr;
  const void* block = nullptr;
  size_t size = 0;
  la_int64_t offset = 0;
  if (archive_read_next_header(handle.get(), &entry) != ARCHIVE_OK ||
      archive_read_data_block(handle.get(), &block, &size, &offset) != ARCHIVE_OK) {
    return false;
  }
  return size >= kMinUnpackedSize;
}

bool may_be_compressed(Bytes bytes, std::span<const int> compressions) {
  const ArchiveHandle handle = new_detecting_handle(compressions);
  Feed feed{bytes};
  return feed.open(handle.get()) != ARCHIVE_OK || archive_filter_count(handle.get()) > 1;
}

// Its signature is a number, which can start a table of numbers too.
bool is_really_cpio(archive* handle, archive_entry* first) {
  const char* name = archive_entry_pathname(first);
  if (name != nullptr && *name != '\0' && printable(name) == name) return true;
  archive_entry* second = nullptr;
  const int status = archive_read_next_header(handle, &second);
  return status == ARCHIVE_OK || status == ARCHIVE_EOF;
}

}  // namespace

std::optional<int> detect_compression(Bytes bytes, bool is_whole) {
  const TimedCall timed(bytes.size());
  // Looking for uuencode's first line in all of each text would slow a scan down by a tenth.
  static_assert(kCompressions.back() == ARCHIVE_FILTER_UU);
  const std::span<const int> all(kCompressions);
  const Bytes preamble = bytes.starts_with("#!") ? bytes : bytes.substr(0, kMaxUuencodePreamble);
  if (!may_be_compressed(bytes, all.first(all.size() - 1)) &&
      !may_be_compressed(preamble, all.last(1)))
    return std::nullopt;
  for (const int compression : kCompressions) {
    if (is_compressed_with(compression, bytes, is_whole)) return compression;
  }
  return std::nullopt;
}

std::optional<int> detect_archive(Bytes bytes, bool is_whole) {
  const TimedCall timed(bytes.size());
  // What follows an ELF program is found by its headers, and need not be searched for.
  const ArchiveHandle handle =
      end_of_program(bytes) ? new_archive_handle(ARCHIVE_FORMAT_ZIP) : new_archive_handle();
  Feed feed{bytes};
  if ((is_whole
           ? archive_read_open_memory2(handle.get(), bytes.data(), bytes.size(), kProbeBlockSize)
           : feed.open(handle.get())) != ARCHIVE_OK) {
    return std::nullopt;
  }
  archive_entry* entry = nullptr;
  const int status = archive_read_next_header(handle.get(), &entry);
  const int family = family_of(handle.get());
  // To libarchive, any file that starts with zeros is an empty tar file.
  if (status == ARCHIVE_EOF && family == ARCHIVE_FORMAT_TAR) return std::nullopt;
  if (status == ARCHIVE_EOF && family == ARCHIVE_FORMAT_CPIO) return family;
  const bool has_member = status == ARCHIVE_OK || status == ARCHIVE_WARN;
  if (has_member && family == ARCHIVE_FORMAT_CPIO && !is_really_cpio(handle.get(), entry))
    return std::nullopt;
  if (has_member) return family;
  // It is an empty or damaged archive, unless the signature is weak or was found in the middle of
  // the file.
  const bool is_doubtful = family == 0 || family == ARCHIVE_FORMAT_LHA ||
                           family == ARCHIVE_FORMAT_CPIO || bytes.starts_with("MZ") ||
                           (family == ARCHIVE_FORMAT_ZIP && !starts_as_zip(bytes));
  return is_doubtful ? std::nullopt : std::optional(family);
}

bool starts_as_zip(Bytes bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

bool is_mostly_stored_zip(Bytes bytes) {
  const TimedCall timed(bytes.size());
  const ArchiveHandle handle = new_archive_handle(ARCHIVE_FORMAT_ZIP);
  if (archive_read_open_memory(handle.get(), bytes.data(), bytes.size()) != ARCHIVE_OK)
    return false;
  uint64_t left = bytes.size();
  archive_entry* entry = nullptr;
  // A zip file that is read as a stream does not give its sizes ahead.
  while (archive_read_next_header(handle.get(), &entry) == ARCHIVE_OK) {
    const uint64_t size = archive_entry_size(entry);
    if (archive_entry_size_is_set(entry) == 0 || size > left) return false;
    left -= size;
  }
  return archive_errno(handle.get()) == 0;
}

}  // namespace cuwarden
