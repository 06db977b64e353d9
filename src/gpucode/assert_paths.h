#pragma once

// Triton keeps the path of an assertion's source in an object named assertFile_N, which it only
// ever hands to __assertfail. Only code2 leaves these paths out.

#include <optional>
#include <string>

namespace cuwarden {

inline constexpr std::string_view kAssertPathPrefix = "assertFile_";
inline constexpr std::string_view kAssertFunction = "__assertfail";

bool is_assert_path_name(std::string_view name);

// Whether an object's bytes are one C string, no longer than a path and with no control character.
bool is_assert_path(std::string_view object);

// Declarations of stripped PTX, with a mark in place of the size and the initialiser of each path.
// Nothing if they have none.
std::optional<std::string> without_assert_paths(std::string_view declarations);

}  // namespace cuwarden
