#pragma once

// What makes findings alike, on one node and across nodes.

#include "model/event.h"

namespace cuwarden {

// Where one part ends and the next begins counts too.
Digest digest_of_parts(std::initializer_list<Bytes> parts);
// The same, short and in hex.
std::string key_of(std::initializer_list<std::string_view> parts);

// "3 loads" and "5 loads" are the same fault.
std::string without_numbers(std::string_view text);

// False for a file that is merely mapped, which may be one of an endless series.
bool comes_from_library(const ModuleFacts& module, const Process& process);

// These hold nothing that belongs to one node: no pid, host, time or container's name.
std::string fingerprint_of(const LoadEvent& finding);
std::string fingerprint_of(const Gap& gap);
// All outages have this one.
std::string outage_fingerprint();

}  // namespace cuwarden
