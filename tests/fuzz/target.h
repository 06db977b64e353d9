#pragma once

#include <optional>
#include <vector>

#include "base/bytes.h"
#include "gpucode/module.h"

namespace cuwarden::fuzz {

// Each file in targets/ defines this.
void run(Bytes input);

// Aborts if a promise is broken, so that the input is kept like one that crashes.
void check(bool holds, std::string_view promise);

// A copy with no spare capacity, so that ASan sees a read past its end.
class ExactCopy {
 public:
  explicit ExactCopy(Bytes bytes) : bytes_(bytes.begin(), bytes.end()) {}
  Bytes bytes() const { return {bytes_.data(), bytes_.size()}; }

 private:
  std::vector<char> bytes_;
};

// Reads a module and makes its record, as a load does.
std::optional<Module> read_module(Bytes bytes);

}  // namespace cuwarden::fuzz
