#pragma once

#include <string>
#include <vector>

namespace cuwarden {

// Aligns rows of equal length. The cells may hold any bytes, and an empty one shows as "-".
std::string table_text(std::vector<std::vector<std::string>> rows);

}  // namespace cuwarden
