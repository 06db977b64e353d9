#pragma once

#include "agent/kept_baseline.h"
#include "alerts/state_folder.h"

namespace cuwarden {

// What the agent keeps of its baselines across a restart, in last-good/ of its state folder.
class LastGood {
 public:
  struct Listed {
    std::string path;
    Digest digest{};
    std::string signature;
  };
  struct Index {
    Serials serials;
    std::vector<Listed> baselines;
  };

  explicit LastGood(const std::string& state_folder) : copies_(state_folder + "/last-good") {}

  Result<Index> read_index() const;
  // Null if the copy is damaged, or none of `keys` has signed it.
  std::shared_ptr<KeptBaseline> restore(const Listed& listed, const TrustedKeys& keys) const;

  // It also removes the copies that are not listed.
  Status write_index(const Index& index) const;
  Status keep_copy(KeptBaseline& baseline) const;

 private:
  DigestFolder copies_;
};

}  // namespace cuwarden
