#pragma once

#include <string_view>

namespace cuwarden {

// The more worrying come first.
enum class Cause {
  kMiningTraits,
  kRevoked,
  kTamperingOrRebuild,
  kNewCode,
  kUnreadable,
  kUndeclared,
  kUncovered,
  kLost,
  kWrongDeclaration,
  kExpiredApproval,
  kUpdate,
  kKnown,
};

struct CauseWords {
  std::string_view name;  // For programs.
  std::string_view title;
  std::string_view meaning;  // For someone who has not read the manual.
};

const CauseWords& words_for(Cause cause);

}  // namespace cuwarden
