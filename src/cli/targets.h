#pragma once

// What `baseline approve` and `baseline revoke` share.

#include "baseline/baseline.h"
#include "cli/commands.h"

namespace cuwarden {

// `by`, or else the user's login name.
Result<std::string> who_decides(std::string by);

// Who decided, why, and until when.
Result<Source> review_of(const ReviewOptions& options);

// A whole digest, or the one in `baseline` or among the modules of `also` that starts so.
Result<Digest> resolve_digest(const std::string& text, const Baseline& baseline,
                              const Baseline& also = {});

// The modules that the targets name, each with `source`. A digest may be cut short if `baseline`
// has it, and gives a record without images if it has not. An approval of a file fails unless each
// of its modules with mining traits is named by its digest too.
Result<Baseline> resolve_targets(const ReviewOptions& options, const Baseline& baseline,
                                 const Source& source);

}  // namespace cuwarden
