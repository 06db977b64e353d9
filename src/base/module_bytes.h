#pragma once

#include <string>

#include "base/bytes.h"
#include "base/module_extent.h"
#include "base/result.h"

namespace cuwarden {

cw_content content_of(Bytes bytes);

// The module that `bytes` starts with, as the driver would take it. Text may end with the bytes.
Result<Bytes> leading_module(Bytes bytes);

// Why a module could not be read, for people.
std::string fault_text(cw_fault fault);

}  // namespace cuwarden
