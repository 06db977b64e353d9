#pragma once

#include "scan/tree.h"

namespace cuwarden {

// Whether `path` is where a container image keeps a manifest or a layer. skopeo's `dir:` names them
// by their digests alone, which counts only where a manifest may lie beside them.
bool is_image_part(std::string_view path, bool may_be_beside_manifest);

// The digest that a part's name gives for its bytes as they are stored, or nothing.
std::string digest_in_name(std::string_view path);

// Keeps the text of files that describe packages or container images, for when the scan is over.
class MetadataKeeper {
 public:
  void offer(std::string_view path, Bytes bytes, Node& node);

 private:
  std::atomic<size_t> kept_{0};
};

}  // namespace cuwarden
