#pragma once

// What can hide code, but what neither libarchive nor cuwarden can open. Each function gives the
// reason for people, or nothing.

#include "base/bytes.h"

namespace cuwarden {

std::string_view closed_format_by_start(Bytes start);

// `end` is the last of `size` bytes in which no archive was found.
std::string_view closed_format_by_end(Bytes end, uint64_t size);

// By what a packer leaves in an ELF file or a script.
std::string_view closed_program(Bytes file);

// Whether bytes of no known format seem to be compressed or encrypted.
bool looks_packed(Bytes bytes);
inline constexpr std::string_view kUnknownPayload =
    "it has packed data of an unknown kind beside its own bytes";

}  // namespace cuwarden
