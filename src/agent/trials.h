#pragma once

// Tries what the agent needs of the kernel besides its probes. A sandbox can take any of it away,
// and the agent would then take good jobs for undeclared, or their modules for unreadable.

#include <filesystem>
#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

struct Trial {
  std::string_view subject;
  std::string_view success;  // What it has shown, if it has passed.
  Status outcome = Ok{};
  bool was_tried = true;  // Otherwise the outcome says why not.
};

// It forks, so call it before there are threads.
std::vector<Trial> try_machine();

// A new folder in memory, which goes with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const Result<std::string>& path() const { return path_; }

 private:
  Result<std::string> path_ = Error{};
  std::filesystem::path made_;  // For the destructor, as reading a Result can throw.
};

}  // namespace cuwarden
