#pragma once

#include "scan/tree.h"

namespace cuwarden {

// Whether `path` is where a container image keeps a manifest or a layer.
bool is_image_part(std::string_view path);

// Keeps the text of files that describe packages or container images, for when the scan is over.
class MetadataKeeper {
 public:
  void offer(std::string_view path, Bytes bytes, Node& node);

 private:
  std::atomic<size_t> kept_{0};
};

}  // namespace cuwarden
