#pragma once

// Who may read a state folder besides its owner. The folder itself records that group, so that all
// who write there, such as root's `cuwarden run` or an agent that is being relieved, keep one rule.

#include <sys/types.h>

#include <optional>
#include <string>

#include "base/result.h"

namespace cuwarden {

// Lets the group read what the fleet's sender needs, now and from now on. No group ends that.
// This process joins the group, since only a member can give it files without CAP_CHOWN.
Status set_state_group(const std::string& folder, std::optional<gid_t> group);

// The group that may read this file or folder, which lies directly in a state folder.
std::optional<gid_t> readers_of(const std::string& path);

// Afterwards the group may read it, and nobody else but its owner has any right to it.
Status set_readers(const std::string& path, std::optional<gid_t> group);

}  // namespace cuwarden
