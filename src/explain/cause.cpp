#include "explain/cause.h"

#include <array>

namespace cuwarden {

const CauseWords& words_for(Cause cause) {
  static constexpr std::array<CauseWords, 12> kWords = {{
      {"mining_traits", "mining traits",
       "Code that is not in the baseline looks like a proof-of-work search. Honest hashing and "
       "encryption can look the same."},
      {"revoked", "revoked code", "Code was loaded that somebody had forbidden."},
      {"tampering_or_rebuild", "tampering or a rebuild",
       "Code resembles a module of the baseline, but something that runs differs. A patch, a "
       "rebuild and an upgrade that has no baseline yet all look like this."},
      {"new_code", "new code",
       "Code that the baseline has nothing like. It may be a new library or extension, code "
       "compiled at run time, or injected code."},
      {"unreadable", "unreadable code",
       "Something was handed to the driver that could not be read, and so was not checked."},
      {"undeclared", "no usable baseline",
       "GPU code was loaded by a workload that has no usable baseline, and so was not checked."},
      {"uncovered", "GPU use that no sensor saw",
       "A process was out of the sensor's reach, so whatever it loaded was not checked."},
      {"lost", "loads without a verdict", "Some loads were counted, but not checked."},
      {"wrong_declaration", "a wrong declaration",
       "The code belongs to the baseline of another workload. The job may have declared the wrong "
       "one, or may use software that its own baseline does not have yet."},
      {"expired_approval", "an approval that has run out",
       "The code was approved for a limited time, which has ended."},
      {"update", "an update",
       "The code belongs to another baseline of the same workload, so the software and the "
       "baseline in use are probably of different releases."},
      {"known", "nothing to explain", "The code is in a baseline."},
  }};
  return kWords.at(static_cast<size_t>(cause));
}

}  // namespace cuwarden
