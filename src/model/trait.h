#pragma once

#include <string>

namespace cuwarden {

// A sign that a kernel does proof of work. It raises a finding's severity, and is no finding
// itself.
struct MiningTrait {
  std::string kernel;  // Mangled.
  std::string sign;    // For people, as in "the round constants of SHA-256".

  bool operator==(const MiningTrait&) const = default;
};

}  // namespace cuwarden
