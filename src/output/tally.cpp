#include "output/tally.h"

#include <numeric>

#include "base/text.h"

namespace cuwarden {

void Tally::count(const EventBody& event) {
  if (const auto* load = std::get_if<LoadEvent>(&event)) {
    ++verdicts.at(static_cast<size_t>(load->verdict.kind));
    denied += load->action == Action::kDenied ? 1 : 0;
  } else if (const auto* file = std::get_if<FileEvent>(&event)) {
    ++verdicts.at(static_cast<size_t>(file->verdict.kind));
  } else if (const auto* gap = std::get_if<Gap>(&event)) {
    lost += gap->kind == GapKind::kLost ? gap->count : 0;
    undeclared += gap->kind == GapKind::kUndeclared ? 1 : 0;
    uncovered += gap->kind == GapKind::kUncovered ? 1 : 0;
  }
}

uint64_t Tally::modules() const {
  return std::accumulate(verdicts.begin(), verdicts.end(), uint64_t{0});
}

uint64_t Tally::findings() const {
  uint64_t count = undeclared + uncovered + lost;
  for (size_t kind = 0; kind < verdicts.size(); ++kind) {
    if (is_finding(static_cast<VerdictKind>(kind))) count += verdicts.at(kind);
  }
  return count;
}

std::string Tally::describe() const {
  std::vector<std::string> parts;
  const auto add = [&](uint64_t count, std::string_view name) {
    if (count != 0) parts.push_back(fmt::format("{} {}", count, name));
  };
  for (size_t kind = 0; kind < verdicts.size(); ++kind)
    add(verdicts.at(kind), kVerdictNames.at(kind));
  add(undeclared, name_of(GapKind::kUndeclared));
  add(uncovered, name_of(GapKind::kUncovered));
  add(lost, name_of(GapKind::kLost));
  return fmt::format("{} checked: {}; {}{}", counted(modules(), "module"), join(parts, ", "),
                     findings() == 0 ? "no findings" : counted(findings(), "finding"),
                     denied == 0 ? "" : fmt::format(", {} denied", denied));
}

}  // namespace cuwarden
