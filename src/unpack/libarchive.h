#pragma once

// Which of libarchive's formats and compressions cuwarden uses, and with which options.

#include <archive.h>

#include <array>
#include <memory>
#include <optional>
#include <span>

namespace cuwarden {

// All that is built in. For lzop, lrzip and grzip, libarchive would run a program.
inline constexpr std::array kCompressions = {
    ARCHIVE_FILTER_GZIP,     ARCHIVE_FILTER_ZSTD, ARCHIVE_FILTER_XZ,  ARCHIVE_FILTER_BZIP2,
    ARCHIVE_FILTER_LZ4,      ARCHIVE_FILTER_LZIP, ARCHIVE_FILTER_RPM, ARCHIVE_FILTER_LZMA,
    ARCHIVE_FILTER_COMPRESS, ARCHIVE_FILTER_UU};

struct FreeArchive {
  void operator()(archive* handle) const { archive_read_free(handle); }
};
using ArchiveHandle = std::unique_ptr<archive, FreeArchive>;

// libarchive decodes names into the locale's character set. Call this before any thread starts.
void decode_names_as_utf8();

// Reads an archive that is not compressed as a whole: of one family, or of any.
ArchiveHandle new_archive_handle(std::optional<int> family = std::nullopt);
// Finds out whether data is in one of `compressions`, and reads it as an archive with one member.
ArchiveHandle new_detecting_handle(std::span<const int> compressions);
// Takes off one layer of `compression`. The above would go on to the next, and lose what follows
// it.
ArchiveHandle new_decompression_handle(int compression);

// ARCHIVE_FORMAT_TAR for each dialect of tar, and so on. It is known from the first header on.
inline int family_of(archive* handle) {
  return archive_format(handle) & ARCHIVE_FORMAT_BASE_MASK;
}

}  // namespace cuwarden
