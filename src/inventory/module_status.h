#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace cuwarden {

// How the baselines stood to a module when an owner last loaded it.
enum class ModuleStatus {
  kStock,   // A shared baseline trusts it, or it is the host driver's or a stock generator's.
  kListed,  // Another baseline does: the job's own, or one that an undeclared job could declare.
  kUnlisted,
  kRevoked,
};

inline constexpr std::array<std::string_view, 4> kModuleStatusNames = {"stock", "listed",
                                                                       "unlisted", "revoked"};

inline std::string_view name_of(ModuleStatus status) {
  return kModuleStatusNames.at(static_cast<size_t>(status));
}

// What a later release has added is not taken for trusted.
inline ModuleStatus parse_module_status(std::string_view name) {
  const auto* found = std::ranges::find(kModuleStatusNames, name);
  return found == kModuleStatusNames.end()
             ? ModuleStatus::kUnlisted
             : static_cast<ModuleStatus>(found - kModuleStatusNames.begin());
}

}  // namespace cuwarden
