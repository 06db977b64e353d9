#pragma once

// How well each owner's loads were checked on each day, for the report's coverage.

#include <map>

#include "base/json_writer.h"
#include "base/timestamp.h"
#include "model/fingerprint.h"

namespace cuwarden {

// From best to worst.
enum class Coverage { kChecked, kUndeclared, kUnchecked };
inline constexpr std::array<std::string_view, 3> kCoverageNames = {"checked", "undeclared",
                                                                   "unchecked"};

inline std::string key_of_owner(std::string_view text) {
  return key_of({text});
}

class JobDays {
 public:
  void note(const std::string& owner_key, Time time, Coverage coverage) {
    Coverage& worst = days_[{std::chrono::floor<std::chrono::days>(time), owner_key}];
    worst = std::max(worst, coverage);
  }

  void write(JsonLine& line) const {
    line.objects("days", days_, [&](const auto& entry) {
      line.field("day", time_text(entry.first.first).substr(0, 10));
      line.field("owner", entry.first.second);
      line.field("coverage", kCoverageNames.at(static_cast<size_t>(entry.second)));
    });
  }

 private:
  std::map<std::pair<Time, std::string>, Coverage> days_;
};

}  // namespace cuwarden
