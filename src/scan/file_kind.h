#pragma once

#include "base/bytes.h"

namespace cuwarden {

enum class FileKind {
  kPlain,       // To be searched as it is.
  kZip,         // To be read through its directory, as pip does.
  kArchive,     // A tar file, or compressed data that is meant to be one.
  kCompressed,  // Unpacked only if it starts as a tar file or as code: most are manual pages or
                // data.
  kUnsupported  // A container that cannot be looked into.
};

// `head` is the file's first 512 bytes or more. A file that the user named is always looked into;
// other zip files only by their names, as model checkpoints are zip files too.
FileKind kind_of_file(std::string_view path, Bytes head, bool was_named);

inline constexpr std::string_view kUnsupportedAdvice =
    "cuwarden cannot look into .deb, .rpm, SquashFS, 7z or LZ4 files; unpack it first";

}  // namespace cuwarden
