#pragma once

#include "pipeline/contents.h"
#include "verdict/judge.h"

namespace cuwarden {

// The event for one module of a load, with its verdict, but with no id or action yet.
// It asks for the contents only where the digest is not enough.
LoadEvent judge_module(const Judge& judge, const Load& load, const LoadedModule& module,
                       const std::function<Contents(Traits)>& contents);

}  // namespace cuwarden
