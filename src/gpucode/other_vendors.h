#pragma once

// Code for GPUs that are not NVIDIA's. cuwarden cannot check it, but must not say there is none.
// Each function gives words such as "AMD GPUs", or nothing.

#include "base/bytes.h"

namespace cuwarden {

// By the ELF header that `bytes` start with.
std::string_view vendor_of_elf(Bytes bytes);

// By a file's first bytes and its sections, which also tells compressed code.
std::string_view vendor_of_file(Bytes file);

// "it holds code for AMD GPUs, which cuwarden does not check"
std::string not_checked_remark(std::string_view vendor);

}  // namespace cuwarden
