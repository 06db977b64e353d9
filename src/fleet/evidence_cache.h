#pragma once

#include "alerts/state_folder.h"
#include "fleet/postgres.h"

namespace cuwarden {

// The fleet's evidence as files of the user's, in cuwarden/fleet of the XDG cache folder. Whatever
// it gives has been checked against its digest.
class EvidenceCache {
 public:
  explicit EvidenceCache(Postgres& postgres) : postgres_(postgres) {}

  Result<std::string> bytes_of(const Digest& digest);
  Result<std::string> path_of(const Digest& digest);

 private:
  Result<std::string> download(const Digest& digest);
  const Result<DigestFolder>& folder();

  Postgres& postgres_;
  std::optional<Result<DigestFolder>> folder_;
};

}  // namespace cuwarden
