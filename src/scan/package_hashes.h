#pragma once

// The digests of whole files, as package managers record them.

#include "scan/scan_threads.h"
#include "scan/tree.h"

namespace cuwarden {

// Has the pool fill in `node.digests`, if a baseline would trust anything of the file. `bytes` are
// the whole file, and live as long as `owner`.
void hash_file(ScanThreads& pool, std::string_view path, Bytes bytes,
               std::shared_ptr<const void> owner, Node& node);

// `recorded` is a hash of pip's RECORD, as in "sha256=47DEQ…". Gives nothing for another algorithm.
std::optional<bool> matches_wheel_hash(std::string_view recorded, const PackageHashes& file);

}  // namespace cuwarden
