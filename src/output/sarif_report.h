#pragma once

#include <map>

#include "output/sarif_location.h"
#include "output/sarif_rules.h"
#include "output/sink.h"

namespace cuwarden {

// Gathers findings and gaps, and makes one SARIF 2.1.0 log of them.
class SarifReport : public Sink {
 public:
  SarifReport(std::string tool_version, SarifLocator locator)
      : tool_version_(std::move(tool_version)), locator_(std::move(locator)) {}

  Status write(const Event& event) override;

  // A result of the level "note", which leaves the run successful.
  void add_other_vendor(std::string_view path, std::string_view message);
  // No result, since any folder may have links and devices, but the log names the first few.
  void add_skipped(std::string_view path, std::string_view reason);
  void add_failure(std::string_view reason);

  // `exit_status` is missing while the run goes on.
  std::string to_json(std::optional<int> exit_status) const;

 private:
  struct Entry {
    SarifRule rule;
    std::string message;
    std::string uri;
    std::string fingerprint;
    uint64_t line = 1;
  };
  struct Notification {
    std::string_view level;
    std::string message;
  };

  // `subject` tells the result from others of that rule and place, in every run alike.
  void add(SarifRule rule, const SarifLocation& location, std::string_view subject,
           std::string message, bool is_at_start = false);
  void add_unchecked(SarifRule rule, std::string_view path, std::string_view reason);
  void notify(std::string_view level, std::string message);
  std::vector<Entry> entries_that_fit() const;

  std::string tool_version_;
  SarifLocator locator_;
  std::vector<Entry> entries_;
  std::map<std::string, uint64_t> occurrences_;
  std::set<std::tuple<SarifRule, std::string, uint64_t>> used_lines_;
  std::vector<Notification> notifications_;
  bool has_checked_all_ = true;
};

}  // namespace cuwarden
