#pragma once

// Where a program or a script ends, and the payload of an installer begins.

#include <vector>

#include "base/bytes.h"

namespace cuwarden {

// For an ELF program, library or object file of the host: the end of all that its headers describe.
// That may lie past the end of `bytes`.
std::optional<uint64_t> end_of_program(Bytes bytes);

// For text that turns into binary data: the starts of the last lines before it does, in order. An
// archive's first bytes can be text, and can have line ends in them.
std::vector<size_t> possible_payload_starts(Bytes bytes);

}  // namespace cuwarden
