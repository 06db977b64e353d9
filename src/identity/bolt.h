#pragma once

#include <initializer_list>

#include "base/bytes.h"
#include "base/result.h"

namespace cuwarden {

// Looks up one value in a Bolt database, by the names of its buckets and then its key. The
// database's owner holds its lock and may be writing, so this takes none, and tries again if a
// transaction was committed meanwhile.
Result<std::optional<std::string>> bolt_value(Bytes database, std::initializer_list<Bytes> path);

}  // namespace cuwarden
