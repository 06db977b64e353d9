#pragma once

#include <string>
#include <string_view>

namespace cuwarden {

// A kernel's name as its source has it, or as given if it is not a C++ name.
std::string demangle(std::string_view name);

}  // namespace cuwarden
