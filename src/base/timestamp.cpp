#include "base/timestamp.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cuwarden {
namespace {

namespace chrono = std::chrono;

// Takes exactly `digits` digits and then `then`.
std::optional<unsigned> take_number(std::string_view& text, size_t digits,
                                    std::string_view then = "") {
  if (text.size() < digits) return std::nullopt;
  const auto number = parse_number<unsigned>(text.substr(0, digits));
  text.remove_prefix(digits);
  return consume(text, then) ? number : std::nullopt;
}

std::optional<chrono::minutes> take_hours_and_minutes(std::string_view& text) {
  const auto hours = take_number(text, 2, ":");
  const auto minutes = take_number(text, 2);
  if (!hours || !minutes || *hours > 23 || *minutes > 59) return std::nullopt;
  return chrono::hours(*hours) + chrono::minutes(*minutes);
}

chrono::milliseconds take_fraction(std::string_view& text) {
  int milliseconds = 0;
  if (consume(text, ".")) {
    for (int weight = 100; !text.empty() && is_digit(text[0]); weight /= 10) {
      milliseconds += weight * (text[0] - '0');
      text.remove_prefix(1);
    }
  }
  return chrono::milliseconds(milliseconds);
}

}  // namespace

Time now() {
  return chrono::floor<chrono::milliseconds>(chrono::system_clock::now());
}

Time time_of(const timespec& time) {
  return Time(std::chrono::milliseconds(time.tv_sec * 1000 + time.tv_nsec / 1'000'000));
}

std::string time_text(Time time) {
  const auto day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date(day);
  const chrono::hh_mm_ss clock(time - day);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                     clock.hours().count(), clock.minutes().count(), clock.seconds().count(),
                     clock.subseconds().count());
}

std::optional<Time> parse_time(std::string_view text) {
  const auto year = take_number(text, 4, "-");
  const auto month = take_number(text, 2, "-");
  const auto day = take_number(text, 2);
  if (!year || !month || !day) return std::nullopt;
  const auto date =
      chrono::year(static_cast<int>(*year)) / chrono::month(*month) / chrono::day(*day);
  if (!date.ok()) return std::nullopt;
  const Time midnight = chrono::sys_days(date);
  if (text.empty()) return midnight + chrono::days(1) - chrono::milliseconds(1);

  if (!consume(text, "T")) return std::nullopt;
  const auto clock = take_hours_and_minutes(text);
  if (!clock || !consume(text, ":")) return std::nullopt;
  const auto seconds = take_number(text, 2);
  if (!seconds || *seconds > 59) return std::nullopt;
  const Time local = midnight + *clock + chrono::seconds(*seconds) + take_fraction(text);
  if (text == "Z") return local;

  const bool east = consume(text, "+");
  if (!east && !consume(text, "-")) return std::nullopt;
  const auto offset = take_hours_and_minutes(text);
  if (!offset || !text.empty()) return std::nullopt;
  const Time utc = east ? local - *offset : local + *offset;
  // An offset can push the year out of the four digits that `time_text` must give back.
  if (time_text(utc).find('-') != 4) return std::nullopt;
  return utc;
}

}  // namespace cuwarden
