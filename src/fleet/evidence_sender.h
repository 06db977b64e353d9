#pragma once

#include <deque>
#include <map>
#include <set>

#include "alerts/state_folder.h"
#include "fleet/uplink.h"

namespace cuwarden {

// Sends the modules and baselines of a node's alerts that no other node has sent.
class EvidenceSender {
 public:
  EvidenceSender(Uplink& uplink, const std::string& state)
      : uplink_(&uplink),
        folders_{DigestFolder(state + "/evidence"), DigestFolder(state + "/baselines")} {}

  // Call this when alerts have been sent.
  void look_again() { must_look_ = true; }
  // Call this now and then, as `prune` may have made room, or deleted what an alert needs again.
  void start_over() {
    stored_.clear();
    look_again();
  }
  // Sends one file at most, so that alerts do not wait. It gives whether there may be more.
  Result<bool> send_some();
  // How many files the fleet had no room for.
  size_t refused() const { return refused_.size(); }

 private:
  struct File {
    const DigestFolder* folder = nullptr;
    uint64_t size = 0;
  };

  void list_files();
  // Gives those that the database wants, the most urgent first.
  Result<std::deque<Digest>> offer(const std::vector<Digest>& digests);

  Uplink* uplink_;
  const std::array<DigestFolder, 2> folders_;
  bool must_look_ = true;
  std::map<Digest, File> files_;
  std::set<Digest> stored_;
  std::set<Digest> refused_;
  std::deque<Digest> wanted_;
};

}  // namespace cuwarden
