#include "gpucode/mining/traits.h"

#include "gpucode/mining/ptx_instructions.h"
#include "gpucode/mining/ptx_screen.h"
#include "gpucode/mining/sass.h"
#include "gpucode/mining/sass_slice.h"
#include "gpucode/module_reader.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

auto measures(const Mixing& mixing) {
  return std::tuple(mixing.instructions, mixing.xors, mixing.xors_of_loads, mixing.rotations,
                    mixing.lookups, mixing.nonlinear_steps, mixing.depth.rounds(),
                    mixing.depth.layers(), mixing.constants);
}

Mixing measure_every_word(Bytes text) {
  MixingMeter meter;
  for_each_record<SassWord>(text, [&](SassWord word) { meter.take(decode_volta(word)); });
  return meter.mixing();
}

}  // namespace

void run(Bytes input) {
  const auto traits = mining_traits(input);
  check(traits || !read_module(input), "every module that can be read is searched for traits");
  const auto searched = ModuleReader().read_with_traits(input);
  check(!searched || (traits && searched->traits == *traits), "one pass finds the same traits");
  check(measures(measure_slice(input)) == measures(measure_every_word(input)),
        "the slice of a routine measures the same as all of it");
  const Mixing as_ptx = PtxBody(input).mixing();
  check(may_have_own_sign(input) || (as_ptx.xors == 0 && as_ptx.constants.names().empty()),
        "the screen passes over no PTX that has an XOR or enough constants");
}

}  // namespace cuwarden::fuzz
