#pragma once

#include <string>
#include <vector>

#include "base/json_reader.h"
#include "model/process.h"

namespace cuwarden {

struct PodContainer {
  Container container;  // The id and the digest come only once it has started.
  std::string claim;    // From its annotation, or else from the pod's label.
};

// The little that is kept of a pod's object.
struct PodRecord {
  Pod pod;
  std::string mirror_of;  // For a static pod, the uid that the runtime knows it by.
  std::string claim;
  std::vector<PodContainer> containers;
  std::string runtime_class;
  bool may_have_gpu = false;
  bool has_ended = false;

  // By id, or else by name.
  const PodContainer* find(const Container& container) const;
};

PodRecord read_pod(const JsonObject& object);

}  // namespace cuwarden
