#pragma once

#include "base/file.h"

namespace cuwarden {

inline bool is_registry_reference(std::string_view path) {
  return path.starts_with("docker://");
}

// skopeo, copying a container image from a registry into a pipe as an OCI archive. It brings the
// user's logins, mirrors and trust policy with it.
class RegistryPull {
 public:
  RegistryPull() = default;
  RegistryPull(const RegistryPull&) = delete;
  RegistryPull& operator=(const RegistryPull&) = delete;
  ~RegistryPull();

  Status start(const std::string& reference);
  int archive() const { return archive_.get(); }
  // Waits for skopeo, and gives its complaint if it failed.
  Status finish();

 private:
  pid_t pid_ = 0;
  std::string fifo_;
  FileDescriptor archive_;
  FileDescriptor complaints_;
};

}  // namespace cuwarden
