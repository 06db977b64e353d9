#pragma once

// Asks libarchive what some bytes are, and weeds out its mistakes: several of its formats have so
// weak a signature that ordinary data now and then starts with one.

#include "base/bytes.h"

namespace cuwarden {

// One of `kCompressions`. `is_whole` is false if `bytes` are only the start of the data.
std::optional<int> detect_compression(Bytes bytes, bool is_whole);

// The family of formats, as in ARCHIVE_FORMAT_TAR. It also finds a zip file by its end, whatever
// comes before it, if it has `bytes` whole.
std::optional<int> detect_archive(Bytes bytes, bool is_whole);

// Whether a zip file's members are stored, not compressed, as in a model's checkpoint.
bool is_stored_zip(Bytes bytes);

}  // namespace cuwarden
