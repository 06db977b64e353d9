#pragma once

#include <optional>
#include <set>
#include <string>

#include "base/bytes.h"

namespace cuwarden {

// What a cubin of Triton's says of its making. A person who knows of it can forge all of this.
struct TritonMarks {
  // The ptxas that assembled it: "13.4.59", or "12.9" where the cubin has only the release.
  std::string assembler;
  std::string source_folder;  // From its line table, if it has one.
};

// Nothing unless `module` is a bare cubin of the form that Triton gives all of its own: one kernel,
// with a fixed block size, whose last parameter points to global memory. CUDA C++ has no way to say
// the last.
std::optional<TritonMarks> triton_marks(Bytes module);

// The version of a ptxas program, as in "13.4.59", or "".
std::string assembler_version(Bytes program);

}  // namespace cuwarden
