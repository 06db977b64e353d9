#pragma once

// nvcc makes names in anonymous namespaces, and static ones, unique with an id for their source
// file: _<hash of the path>_<length>_<file name>_<a public symbol, or a hash and nvcc's pid>.

#include <string>
#include <unordered_map>

#include "gpucode/digest_input.h"

namespace cuwarden {

// Numbers the ids of one image in order of appearance, so different names stay different.
class AnonymousIds {
 public:
  // Adds `text` with a number in place of the generated part of each id.
  void add_text(DigestInput& input, std::string_view text);

 private:
  std::unordered_map<std::string, uint64_t> numbers_;
};

// A kernel's name without its ids, which is the same in every build and still demangles.
std::string stable_name(std::string_view name);

}  // namespace cuwarden
