#pragma once

// The layout of a state folder, as docs/alerts.md describes it.

#include <string>

#include "alerts/database.h"
#include "base/sha256.h"

namespace cuwarden {

// $CUWARDEN_STATE, else /var/lib/cuwarden for root, else cuwarden in the XDG state folder.
Result<std::string> default_state_folder();

// Makes it and those above it, for its owner and its `readers_of` alone. Fails if it is a link, or
// another user's.
Status make_private_folder(const std::string& path);
// The same for a file, in a folder that exists.
Status make_private_file(const std::string& path);

// A folder of files that are named by their digests.
class DigestFolder {
 public:
  explicit DigestFolder(std::string folder) : folder_(std::move(folder)) {}

  const std::string& folder() const { return folder_; }
  std::string path_of(const Digest& digest) const;
  // Fails unless the bytes still have that digest.
  Result<std::string> read(const Digest& digest) const;

  // These are for one writer at a time. `put` leaves room on the disk.
  Status put(const Digest& digest, Bytes bytes) const;
  void remove(const Digest& digest) const;
  void remove_all_but(const std::vector<std::string>& digests) const;

 private:
  std::string folder_;
};

struct StateFolder {
  // Makes what is missing, for its owner alone.
  static Result<StateFolder> create(const std::string& folder, Waiting waiting);
  // Gives nothing if no alert was ever stored there.
  static Result<std::optional<StateFolder>> open(const std::string& folder);
  // Moves the alerts and their files into a new folder inside, and gives its path.
  static Result<std::string> set_aside(const std::string& folder);

  // A transaction that draws on a reserve of space if the disk is full.
  Status write(const std::function<Status()>& work, Waiting waiting = Waiting::kSomeSeconds);
  void restore_reserve() const;

  std::string path;
  Database database;
  DigestFolder evidence;
  DigestFolder baselines;
};

}  // namespace cuwarden
