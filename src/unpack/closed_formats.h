#pragma once

// What can hide code, but what neither libarchive nor cuwarden can open. Each function gives the
// reason for people, or nothing.

#include "base/bytes.h"

namespace cuwarden {

std::string_view closed_format_by_start(Bytes start);

// `end` is the last of `size` bytes in which no archive was found.
std::string_view closed_format_by_end(Bytes end, uint64_t size);

// By what a packer leaves in an ELF file.
std::string_view closed_program(Bytes file);

// For bytes of no known format that follow a script, a program or an archive.
std::string_view closed_payload(Bytes payload);

}  // namespace cuwarden
