#pragma once

// From what the user names to the modules that are to be explained.

#include "explain/known_baselines.h"

namespace cuwarden {

// `prefix` is the start of a digest's text.
Result<std::vector<Subject>> subjects_of_digest(const std::string& prefix, AlertSource& store,
                                                KnownBaselines& baselines);
// With `prefers_alerts`, what was recorded of a load stands for a module, as it says more.
Result<std::vector<Subject>> subjects_of_file(const std::string& path, bool prefers_alerts,
                                              AlertSource& store, KnownBaselines& baselines);

}  // namespace cuwarden
