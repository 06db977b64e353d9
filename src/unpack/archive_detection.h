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

// False for one that follows other bytes.
bool starts_as_zip(Bytes bytes);
// Whether a zip file unpacks to no more than its size, as a model's checkpoint does.
bool is_mostly_stored_zip(Bytes bytes);

}  // namespace cuwarden
