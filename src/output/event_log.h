#pragma once

#include <functional>

#include "model/event.h"

namespace cuwarden {

// Reads a log in cuwarden's own format. "-" is standard input. `visit` gets an error for a damaged
// line.
Status read_event_log(const std::string& path, const std::function<void(Result<Event>)>& visit);

}  // namespace cuwarden
