#pragma once

// The generators that a person names: a library, Triton's package, or a part of an archive.

#include "baseline/baseline.h"

namespace cuwarden {

// By the digests of their files, each with who approved it and why.
Result<std::map<Digest, Source>> approvals_of_generators(const std::vector<std::string>& targets,
                                                         const Source& review);
Result<Digest> digest_of_generator(const std::string& target);

}  // namespace cuwarden
