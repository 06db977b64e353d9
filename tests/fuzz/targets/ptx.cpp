#include "gpucode/ptx_text.h"
#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  const auto module = read_module(input);
  if (!module || module->format != Format::kPtx || !module->images.front().canonical) return;
  const auto stripped = strip_ptx(up_to_nul(input));
  const auto again = strip_ptx(ExactCopy(stripped->text).bytes());
  check(again && again->regular && again->text == stripped->text,
        "stripping PTX leaves nothing more to strip");
}

}  // namespace cuwarden::fuzz
