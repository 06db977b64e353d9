#include "unpack/libarchive.h"

#include <zstd.h>

#include <clocale>

// The linker puts these in the place of functions that libarchive calls.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

// libarchive has no option for the windows of `zstd --long`, and by default refuses them.
ZSTD_DStream* __wrap_ZSTD_createDStream() {
  ZSTD_DCtx* context = ZSTD_createDCtx();
  if (context != nullptr) {
    ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax,
                           ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }
  return context;
}

// The reader of xar files calls it, although other threads may still be parsing.
void __wrap_xmlCleanupParser() {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace cuwarden {
namespace {

// All but mtree, which lists files and holds none.
constexpr std::array kFormats = {ARCHIVE_FORMAT_AR,     ARCHIVE_FORMAT_CPIO,    ARCHIVE_FORMAT_LHA,
                                 ARCHIVE_FORMAT_TAR,    ARCHIVE_FORMAT_XAR,     ARCHIVE_FORMAT_WARC,
                                 ARCHIVE_FORMAT_7ZIP,   ARCHIVE_FORMAT_CAB,     ARCHIVE_FORMAT_RAR,
                                 ARCHIVE_FORMAT_RAR_V5, ARCHIVE_FORMAT_ISO9660, ARCHIVE_FORMAT_ZIP};

ArchiveHandle new_handle() {
  ArchiveHandle handle(archive_read_new());
  if (!handle) throw std::bad_alloc();
  return handle;
}

}  // namespace

void decode_names_as_utf8() {
  // Without this locale a member can lose its name, but is still scanned.
  (void)setlocale(LC_CTYPE, "C.UTF-8");
}

ArchiveHandle new_archive_handle(std::optional<int> family) {
  ArchiveHandle handle = new_handle();
  for (const int format : kFormats) {
    if (family.value_or(format) == format)
      archive_read_support_format_by_code(handle.get(), format);
  }
  // Otherwise members named "._*" would go unseen.
  archive_read_set_format_option(handle.get(), nullptr, "mac-ext", nullptr);
  return handle;
}

ArchiveHandle new_detecting_handle(std::span<const int> compressions) {
  ArchiveHandle handle = new_handle();
  for (const int compression : compressions)
    archive_read_support_filter_by_code(handle.get(), compression);
  archive_read_support_format_raw(handle.get());
  archive_read_support_format_empty(handle.get());
  return handle;
}

ArchiveHandle new_decompression_handle(int compression) {
  // libarchive crashes if this one is appended. Its data has no end, so nothing can follow it.
  if (compression == ARCHIVE_FILTER_COMPRESS) return new_detecting_handle({&compression, 1});
  ArchiveHandle handle = new_detecting_handle({});
  archive_read_append_filter(handle.get(), compression);
  return handle;
}

}  // namespace cuwarden
