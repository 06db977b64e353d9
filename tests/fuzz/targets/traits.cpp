#include "gpucode/mining/traits.h"

#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  const auto traits = mining_traits(input);
  check(traits || !read_module(input), "every module that can be read is searched for traits");
}

}  // namespace cuwarden::fuzz
