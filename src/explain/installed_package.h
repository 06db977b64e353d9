#pragma once

#include <optional>

#include "explain/explanation.h"

namespace cuwarden {

// The package that pip installed the file with, if its libraries are still what pip recorded.
std::optional<NewPackage> installed_package_of(const std::string& path);

}  // namespace cuwarden
