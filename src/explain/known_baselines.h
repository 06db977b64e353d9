#pragma once

#include <set>

#include "alerts/alert_reader.h"
#include "baseline/baseline_file.h"
#include "explain/explanation.h"

namespace cuwarden {

// The baselines in which a module can be looked for: those that the user names, and those that the
// store remembers. Each is opened when it is first needed.
class KnownBaselines {
 public:
  using File = std::shared_ptr<const BaselineFile>;
  using Visitor = std::function<void(const NamedBaseline&, const File&)>;

  static Result<KnownBaselines> of(const std::vector<std::string>& paths, AlertReader& store);

  void for_each(const Visitor& visit);
  // Null if it is not at hand.
  File find(const Digest& digest);
  // Those that the user named, or else the last that was seen at each path.
  std::vector<File> in_use();

  // Why some could not be opened.
  const std::set<std::string>& faults() const { return faults_; }

 private:
  struct Entry {
    NamedBaseline name;
    bool is_named_by_user = false;
    bool is_broken = false;
    File file;
  };

  File open(Entry& entry);

  std::vector<Entry> entries_;
  std::set<std::string> faults_;
  uint64_t kept_bytes_ = 0;
};

}  // namespace cuwarden
