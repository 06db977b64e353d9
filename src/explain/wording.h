#pragma once

// The words that the terminal and the page share. They may hold any bytes.

#include "explain/explanation.h"

namespace cuwarden {

struct Fact {
  std::string_view label;
  std::vector<std::string> lines;
};

std::vector<Fact> facts_of(const Analysis& analysis);
std::vector<Fact> facts_of(const Explanation& explanation);

// "2026-01-02 03:04:05 UTC"
std::string clock_text(Time time);
// "200: gpu-1, gpu-2, and 198 more"
std::string hosts_text(uint64_t count, const std::vector<std::string>& first);
std::string kernel_text(std::string_view mangled);

// A command line can hold secrets, so a page that will be passed around leaves out this fact.
inline constexpr std::string_view kCommandLabel = "command";

}  // namespace cuwarden
