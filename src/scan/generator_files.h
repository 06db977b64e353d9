#pragma once

#include <optional>

#include "base/bytes.h"
#include "scan/tree.h"

namespace cuwarden {

// Tells the libraries and programs that make GPU code at run time, by their names and by what they
// export. It leaves `digest`, `path` and `package` empty.
std::optional<GeneratorFile> recognise_generator(std::string_view path, Bytes file);

// Notes in `node` what `recognise_generator` gives, if the scan asks for that.
void note_generator(const ScanOptions& options, std::string_view path, Bytes file, Node& node);

}  // namespace cuwarden
