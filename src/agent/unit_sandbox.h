#pragma once

// Runs this program as systemd runs cuwarden.service, with the unit's drop-ins too.

#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// As NAME=VALUE. Empty without systemd, without the unit, or for any user but root.
std::vector<std::string> restrictions_of_service();

// Becomes `systemd-run`, which ends with the program's status. It returns only if that fails.
Error run_self_under(const std::vector<std::string>& restrictions,
                     const std::vector<std::string>& arguments);

}  // namespace cuwarden
