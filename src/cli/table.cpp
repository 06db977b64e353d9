#include "cli/table.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cuwarden {

std::string table_text(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) {
      row.at(i) = row.at(i).empty() ? "-" : printable(row.at(i));
      widths[i] = std::max(widths[i], row.at(i).size());
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i + 1 < widths.size(); ++i)
      text += fmt::format("{:<{}}  ", row[i], widths[i]);
    text += row.back() + "\n";
  }
  return text;
}

}  // namespace cuwarden
