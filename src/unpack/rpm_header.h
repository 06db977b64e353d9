#pragma once

#include "base/bytes.h"

namespace cuwarden {

struct RpmName {
  std::string name;
  std::string version;  // With its release, as in "1.2-3.el9".
};

// libarchive reads an RPM file's payload, but passes over the header that names the package.
std::optional<RpmName> read_rpm_name(Bytes start);

}  // namespace cuwarden
