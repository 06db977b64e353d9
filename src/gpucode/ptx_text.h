#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Whether the first token is ".version". Comments and line markers may come before it.
bool starts_like_ptx(std::string_view text);

// PTX without comments, blank lines, line directives and debug sections, and with one space for
// each run of white space.
struct PtxText {
  struct Block {
    size_t open;
    size_t end;
  };

  std::string text;
  std::vector<Block> blocks;  // The outermost pairs of braces.
  // False where NVIDIA's compiler might not drop the same things. It is then hashed as stored.
  bool regular = true;
};

Result<PtxText> strip_ptx(std::string_view source);

struct PtxDefinition {
  size_t start;  // Of ".entry" or ".func".
  bool is_kernel;
};

// The kernel or function whose body follows `head`, if the block is not an initialiser.
std::optional<PtxDefinition> last_definition(std::string_view head);

}  // namespace cuwarden
