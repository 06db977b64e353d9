#include "base/text.h"
#include "explain/analysis_output.h"
#include "explain/wording.h"

namespace cuwarden {
namespace {

constexpr size_t kWidth = 100;

std::string row(std::string_view label, std::string_view text) {
  return fmt::format("  {:<10} {}\n", label, printable(text));
}

std::string rows(const std::vector<Fact>& facts) {
  std::string text;
  for (const Fact& fact : facts) {
    std::string_view label = fact.label;
    for (const std::string& line : fact.lines) text += row(std::exchange(label, ""), line);
  }
  return text;
}

std::string rows(std::string_view label, const std::vector<Step>& steps) {
  std::string text;
  for (const Step& step : steps)
    text += row(std::exchange(label, ""), step.purpose + ":") + row("", "  " + step.command);
  return text;
}

std::string heading(Cause cause, bool with_meaning) {
  const CauseWords& words = words_for(cause);
  std::string text =
      cause == Cause::kKnown ? "No finding\n" : fmt::format("Likely cause: {}\n", words.title);
  if (!with_meaning) return text;
  std::string line = " ";
  for (const std::string_view word : split(words.meaning, " ")) {
    if (line.size() + word.size() >= kWidth) text += std::exchange(line, " ") + "\n";
    line.append(" ").append(word);
  }
  return text + line + "\n";
}

}  // namespace

std::string analysis_text(const Analysis& analysis, Length length) {
  std::vector<std::string> parts;
  std::string summary = rows(facts_of(analysis));
  if (const auto& alert = analysis.alert) {
    summary = fmt::format("Alert {}: {}, {} severity{}\n{}", alert->id, printable(alert->kind),
                          name_of(alert->severity()),
                          alert->workload.empty() ? "" : ", workload " + printable(alert->workload),
                          summary);
  } else if (!summary.empty()) {
    summary = "Summary\n" + summary;
  }
  if (!summary.empty()) parts.push_back(summary);
  if (analysis.package && length == Length::kBrief) {
    parts.push_back(
        "Likely cause: a new package\n"
        "  Somebody has installed or upgraded it. No mining trait was found in what was loaded.\n"
        "  --all explains each module.\n" +
        rows("next", {analysis.steps.front()}));
    return join(parts, "\n");
  }
  if (analysis.explanations.empty()) parts.push_back(heading(analysis.cause(), true));
  std::optional<Cause> last;
  for (const Explanation& explanation : analysis.explanations) {
    std::string text =
        heading(explanation.cause, std::exchange(last, explanation.cause) != explanation.cause);
    if (!analysis.alert && explanation.alert != 0)
      text += row("alert", fmt::format("{}, seen {}", explanation.alert,
                                       counted(explanation.seen.count, "time")));
    parts.push_back(text + rows(facts_of(explanation)) + rows("next", explanation.steps));
  }
  if (!analysis.steps.empty()) parts.push_back(rows("then", analysis.steps));
  return join(parts, "\n");
}

}  // namespace cuwarden
