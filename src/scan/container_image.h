#pragma once

#include <set>

#include "scan/tree.h"

namespace cuwarden {

struct ContainerImage {
  std::string folder;  // Where its layout lies in the tree: "" or "a/b/".
  std::string label;   // Tells it from others there. Empty if it is the only one.
  Tree files;          // What a container of it would see.
  std::vector<std::string> faults;
};

struct ContainerImages {
  std::vector<ContainerImage> images;
  std::vector<PathNote> unchecked;  // Layers that were read, but that no digest is known for.
  std::set<const Node*> layers;  // Their members are in `images`, and are not to be listed again.
};

// Finds OCI layouts and the output of `docker save` in a tree, and applies each image's layers.
ContainerImages find_container_images(const Tree& tree);

}  // namespace cuwarden
