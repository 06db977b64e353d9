#pragma once

#include "alerts/alert_source.h"
#include "baseline/baseline_set.h"
#include "explain/explanation.h"

namespace cuwarden {

// The baselines in which a module can be looked for: those that the user names, and those that the
// store remembers. Each is opened when it is first needed.
class KnownBaselines {
 public:
  // The set holds the file, and the others whose revocations apply to it.
  using Visitor =
      std::function<void(const NamedBaseline&, const BaselineFile&, const BaselineSet&)>;

  // `alerts` are those that will be looked into.
  static Result<KnownBaselines> of(const std::vector<SharedBaseline>& named, AlertSource& store,
                                   std::span<const uint64_t> alerts = {});

  void for_each(const Visitor& visit);
  // Null if it is not at hand.
  SharedBaseline find(const Digest& digest);
  // Those that the user named, or else the last that was seen at each path.
  std::vector<SharedBaseline> in_use();

  // Why some could not be opened.
  const std::set<std::string>& faults() const { return faults_; }

 private:
  struct Entry {
    NamedBaseline name;
    bool is_named_by_user = false;
    bool is_broken = false;
    SharedBaseline file;
    BaselineHeader header;
    std::shared_ptr<const BaselineSet> set;  // For as long as the file is kept.
  };

  SharedBaseline open(Entry& entry);
  void form_sets();

  std::vector<Entry> entries_;
  std::set<std::string> faults_;
  uint64_t kept_bytes_ = 0;
  bool has_sets_ = false;
};

}  // namespace cuwarden
