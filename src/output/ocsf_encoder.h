#pragma once

#include "model/event.h"

namespace cuwarden {

// Any event as an OCSF Detection Finding, as docs/siem.md describes it: one line, with its newline.
std::string encode_ocsf(const Event& event, std::string_view product_version);

}  // namespace cuwarden
