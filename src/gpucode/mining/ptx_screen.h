#pragma once

#include <string_view>

namespace cuwarden {

// False only if `body` has no XOR of two variables and too few constants of any hash function. It
// then has no sign, unless from what it calls. This takes a fraction of the time that PtxBody does.
bool may_have_own_sign(std::string_view body);

}  // namespace cuwarden
