#pragma once

#include "identity/file_view.h"
#include "identity/oci_records.h"
#include "identity/supervisor.h"

namespace cuwarden {

// The container of this supervisor that holds `cgroup`, with all that its engine knows.
std::optional<ContainerRecord> supervised_container(const Supervisor& supervisor,
                                                    const std::string& cgroup);

// The outermost container that holds `cgroup`, among those in runc's state folder `root`.
std::optional<RuncState> find_runc_state(const FileView& files, const std::string& root,
                                         const std::string& cgroup);

template <class Found>
void keep_outermost(std::optional<Found>& best, std::optional<Found> other) {
  if (other && (!best || other->record.cgroup.size() < best->record.cgroup.size())) {
    best = std::move(other);
  }
}

}  // namespace cuwarden
