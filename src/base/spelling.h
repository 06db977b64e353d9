#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cuwarden {

// The word that was probably meant, if one is near enough.
std::optional<std::string> nearest_spelling(std::string_view typed,
                                            const std::vector<std::string>& words);

}  // namespace cuwarden
