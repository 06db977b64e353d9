#pragma once

// Labels and container images are not in the bundle, but in each engine's own records. These read
// them from disk, which works for a busy engine too, and needs no right to command it. Each fills
// in what `record` lacks.

#include "identity/container_record.h"
#include "identity/file_view.h"

namespace cuwarden {

Status add_docker_details(const FileView& files, const std::string& rootfs,
                          ContainerRecord& record);
Status add_podman_details(const FileView& files, const std::string& bundle,
                          ContainerRecord& record);
Status add_containerd_details(const FileView& files, const std::string& socket,
                              const std::string& name_space, ContainerRecord& record);

}  // namespace cuwarden
