#pragma once

#include <span>

#include "base/bytes.h"

namespace cuwarden {

// Unpacks one LZO1X block, and gives its size. Enroot's SquashFS images use LZO by default, and
// libsquashfs leaves it out, as cuwarden must: liblzo2 may be linked only under the GPL.
std::optional<size_t> unpack_lzo(Bytes packed, std::span<char> into);

}  // namespace cuwarden
