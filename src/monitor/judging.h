#pragma once

#include "monitor/contents.h"
#include "verdict/judge.h"

namespace cuwarden {

// The event for one module of a load, with its verdict, but with no id or action yet.
LoadEvent judge_module(const Judge& judge, ContentReader& contents, const Load& load,
                       const LoadedModule& module);

}  // namespace cuwarden
