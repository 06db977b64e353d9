#pragma once

#include "scan/tree.h"

namespace cuwarden {

// Whether `path` is where an OCI layout keeps a manifest or a layer.
bool is_image_blob(std::string_view path);

// Keeps the text of files that describe packages or container images, for when the scan is over.
void keep_if_metadata(std::string_view path, Bytes bytes, Node& node);

}  // namespace cuwarden
