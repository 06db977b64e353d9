#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Only local users have names here: a static program cannot load the plug-ins for LDAP and the
// like. Any thread may call it, for every load.
std::vector<std::string> names_of_user(uid_t uid);
bool is_local_user(const std::string& name);

// Takes a number, or the name of a local group.
Result<gid_t> id_of_group(const std::string& group);

}  // namespace cuwarden
