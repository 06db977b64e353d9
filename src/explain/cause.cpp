#include "explain/cause.h"

#include <array>

namespace cuwarden {

const CauseWords& words_for(Cause cause) {
  static constexpr std::array<CauseWords, 12> kWords = {{
      {"mining_traits", "mining traits",
       "Code that is in no baseline of the job looks like cryptocurrency mining (proof of work). "
       "Legitimate hashing and encryption can look the same."},
      {"revoked", "revoked code", "A job loaded code that a baseline has revoked."},
      {"tampering_or_rebuild", "tampering or a rebuild",
       "The module resembles one in the baseline, but its code, data or settings differ. A patch, "
       "a rebuild and an upgrade that has no baseline yet all look like this."},
      {"new_code", "new code",
       "The baseline has no similar module. The code may be a new library or extension, code "
       "compiled at run time, or injected code."},
      {"unreadable", "unreadable code",
       "cuwarden could not read or parse a module, so the module was not checked."},
      {"undeclared", "no usable baseline",
       "GPU code was loaded by a job that has no usable baseline. It was searched for mining "
       "traits, "
       "but there was nothing to check it against."},
      {"uncovered", "GPU use that was not watched",
       "cuwarden could not watch a process, so the code that the process loaded was not checked."},
      {"lost", "loads without a verdict",
       "cuwarden counted some module loads, but could not check them."},
      {"wrong_declaration", "a wrong workload declaration",
       "The code belongs to the baseline of another workload. The job may have declared the wrong "
       "workload, or may use software that its own baseline does not have yet."},
      {"expired_approval", "an expired approval",
       "The code was approved for a limited time, which has ended."},
      {"update", "an update",
       "The code belongs to another baseline of the same workload, so the software and the "
       "baseline in use are probably of different releases."},
      {"known", "nothing to explain", "The code is in a baseline."},
  }};
  return kWords.at(static_cast<size_t>(cause));
}

}  // namespace cuwarden
