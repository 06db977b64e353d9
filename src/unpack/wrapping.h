#pragma once

#include "base/bytes.h"

namespace cuwarden {

// What some bytes start with.
struct Wrapping {
  enum class Kind {
    kNone,         // Bytes to be searched as they are.
    kCompression,  // `code` is one of `kCompressions`.
    kArchive,      // `code` is libarchive's family of formats.
    kSquashfs,
    kSif,
  };

  Kind kind = Kind::kNone;
  int code = 0;
  // For kNone: where a script's or a program's own bytes end, if something else follows.
  uint64_t own_size = UINT64_MAX;

  bool is_archive(int family) const { return kind == Kind::kArchive && code == family; }
};

// Goes by content alone. `is_whole` is false if `bytes` are only the start of the file.
Wrapping detect_wrapping(Bytes bytes, bool is_whole);

// Why a search of a whole file's bytes may miss code in it, or nothing.
std::string_view why_code_may_be_hidden(Bytes file);

}  // namespace cuwarden
