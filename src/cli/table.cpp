#include "cli/table.h"

#include <algorithm>

#include "base/text.h"

namespace cuwarden {
namespace {

// In characters of UTF-8.
size_t width_of(std::string_view cell) {
  return std::ranges::count_if(cell, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string table_text(std::vector<std::vector<std::string>> rows) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows.front().size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < widths.size(); ++i) {
      row.at(i) = row.at(i).empty() ? "-" : printable(row.at(i));
      widths[i] = std::max(widths[i], width_of(row.at(i)));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i + 1 < widths.size(); ++i)
      text.append(row[i]).append(widths[i] + 2 - width_of(row[i]), ' ');
    text.append(row.back()).append("\n");
  }
  return text;
}

}  // namespace cuwarden
