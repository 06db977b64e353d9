#pragma once

// The digests of whole files, as package managers record them.

#include "scan/tree.h"

namespace cuwarden {

// MD5 is slower than SHA-256, and only dpkg uses it, so it is kept off what pip and conda install.
bool may_belong_to_dpkg(std::string_view path);

// `recorded` is a hash of pip's RECORD, as in "sha256=47DEQ…". Gives nothing for another algorithm.
std::optional<bool> matches_wheel_hash(std::string_view recorded, const PackageHashes& file);

}  // namespace cuwarden
