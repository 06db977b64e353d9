#include "base/units.h"

#include <initializer_list>

#include "base/text.h"

namespace cuwarden {
namespace {

struct Unit {
  std::string_view name;
  uint64_t factor;
};

std::optional<uint64_t> parse_amount(std::string_view text, std::initializer_list<Unit> units) {
  const auto number = parse_number<uint64_t>(text.substr(0, text.find_first_not_of("0123456789")));
  text.remove_prefix(std::min(text.find_first_not_of("0123456789"), text.size()));
  consume(text, " ");
  for (const Unit& unit : units) {
    if (number && text == unit.name && *number <= INT64_MAX / unit.factor) {
      return *number * unit.factor;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> parse_size(std::string_view text) {
  if (text.ends_with("iB")) text.remove_suffix(1);
  return parse_amount(
      text,
      {{"", 1}, {"B", 1}, {"Ki", 1 << 10}, {"Mi", 1 << 20}, {"Gi", 1 << 30}, {"Ti", 1UL << 40}});
}

std::optional<std::chrono::milliseconds> parse_duration(std::string_view text) {
  const auto count = parse_amount(
      text, {{"ms", 1}, {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}});
  if (!count) return std::nullopt;
  return std::chrono::milliseconds(*count);
}

}  // namespace cuwarden
