#pragma once

// The text of SARIF results. Lists show only the first sentence, so it says what and where.

#include "model/event.h"

namespace cuwarden {

// Each is escaped as SARIF demands, and short enough for GitHub and GitLab.
std::string sarif_message(const FileEvent& finding);
std::string sarif_message(const LoadEvent& finding);
std::string sarif_message(std::string_view heading, std::string_view path, std::string_view reason);

}  // namespace cuwarden
