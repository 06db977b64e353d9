#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cuwarden {

// How the baselines stood to a module when an owner last loaded it.
enum class Standing {
  kStock,   // A shared baseline trusts it, or it is the host driver's or a stock generator's.
  kListed,  // Another baseline does: the job's own, or one that an undeclared job could declare.
  kUnlisted,
  kRevoked,
};

inline constexpr std::array<std::string_view, 4> kStandingNames = {"stock", "listed", "unlisted",
                                                                   "revoked"};

inline std::string_view name_of(Standing standing) {
  return kStandingNames.at(static_cast<size_t>(standing));
}

// What a later release has added is not taken for trusted.
inline Standing parse_standing(std::string_view name) {
  const auto* found = std::ranges::find(kStandingNames, name);
  return found == kStandingNames.end() ? Standing::kUnlisted
                                       : static_cast<Standing>(found - kStandingNames.begin());
}

}  // namespace cuwarden
