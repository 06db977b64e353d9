#pragma once

#include "model/process.h"

namespace cuwarden {

// Whom an operator would ask about a process. It reads the same on every node.
struct Owner {
  std::string image;
  std::string container;  // Outside pods: the name that somebody gave it, or else its id.
  std::string pod;        // "namespace/name", unless it has a controller.
  // A pod's controller, as "namespace/Job/train", a Slurm job, as "slurm/42", or a systemd service.
  std::string job;
  std::string user;  // A name, or "uid 1000". A pod has none.

  // "job ml/Job/train, image trainer:1". Two owners that differ never give the same text.
  std::string text() const;
  bool operator==(const Owner&) const = default;
};

Owner owner_of(const Process& process);

}  // namespace cuwarden
