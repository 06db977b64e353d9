#include "unpack/lzo.h"

#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  std::vector<char> roomy(32 << 10);
  const auto size = unpack_lzo(input, roomy);
  if (!size || *size == 0) return;
  std::vector<char> exact(*size, '?');
  check(unpack_lzo(input, exact) == size && std::equal(exact.begin(), exact.end(), roomy.begin()),
        "the output depends on the input alone");
  std::vector<char> small(*size - 1);
  check(!unpack_lzo(input, small), "output that does not fit is refused");
}

}  // namespace cuwarden::fuzz
