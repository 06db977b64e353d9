#pragma once

#include <array>
#include <string_view>

namespace cuwarden {

// In the order in which results are written, so that a report that is cut keeps what matters most.
enum class SarifRule {
  kFailed,
  kOmitted,
  kMiningTraits,
  kRevoked,
  kModified,
  kUncovered,
  kUnreadable,
  kUnknown,
  kOtherVendor
};

struct SarifRuleText {
  std::string_view id;  // Services track alerts by it, so it never changes.
  std::string_view level;
  // The middle of the band that GitHub and GitLab show as the finding's severity, or "" for none.
  std::string_view security_severity;
  std::string_view title;
  std::string_view description;
  std::string_view help;
};

inline constexpr std::array<SarifRuleText, 9> kSarifRules = {{
    {"failed", "error", "5.5", "The check did not finish",
     "cuwarden stopped before it had checked everything, so this report clears nothing.",
     "Read the job's log, remove the cause, and run the job again."},
    {"omitted", "error", "5.5", "More results than a report can hold",
     "A service takes only so many results, so the least severe are left out.",
     "`cuwarden verify --json` lists them all. So many usually mean the wrong baseline."},
    {"mining-traits", "error", "9.5", "GPU code with mining traits",
     "A module that the baseline does not trust has signs of proof of work.",
     "Find out who added the file. A checksum kernel can have such signs too; if your review finds "
     "that the module belongs, `cuwarden baseline approve` records that."},
    {"revoked", "error", "8.0", "Revoked GPU code", "A baseline forbids this module.",
     "Remove or replace the file. The message says who revoked the module, and why."},
    {"modified", "error", "8.0", "Modified GPU code",
     "A module shares kernels with one in the baseline, but something that runs differs.",
     "If this is an upgrade, make the baseline again with `cuwarden scan` and review it with "
     "`cuwarden baseline diff`. Otherwise find out who changed the file."},
    {"uncovered", "error", "5.5", "Not checked",
     "Something could not be read, and may hold GPU code that nobody has seen.",
     "Repair or unpack it. If it cannot hold GPU code, leave it out with --exclude."},
    {"unreadable", "error", "5.5", "Unreadable GPU code",
     "A module is malformed or past a limit, so it cannot be compared with the baseline.",
     "Get the file again. `cuwarden inspect` shows what is wrong with it."},
    {"unknown", "error", "5.5", "Unknown GPU code",
     "A module is not in the baseline, and is like none that is.",
     "If the module belongs to the workload, make the baseline again with `cuwarden scan` and "
     "review it with `cuwarden baseline diff`. Otherwise find out who added the file."},
    {"other-vendor", "note", "", "GPU code of another vendor",
     "A file holds code for other GPUs than NVIDIA's, which cuwarden does not check.",
     "If the workload runs on such GPUs, check that code by other means."},
}};

inline const SarifRuleText& text_of(SarifRule rule) {
  return kSarifRules.at(static_cast<size_t>(rule));
}

}  // namespace cuwarden
