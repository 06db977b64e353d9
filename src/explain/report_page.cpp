#include "explain/report_page.h"

#include "base/text.h"
#include "explain/kernel_map.h"
#include "explain/report_head.h"
#include "explain/wording.h"

namespace cuwarden {
namespace {

// The caller gives every analysis its alert.
const Alert& alert_of(const Analysis& analysis) {
  return analysis.alert.value();  // NOLINT(bugprone-unchecked-optional-access)
}

std::string capitalised(std::string_view text) {
  std::string result(text);
  result[0] = static_cast<char>(toupper(result[0]));
  return result;
}

Html link_to(const Alert& alert, const Html& text) {
  return Html::element("a", {{"href", fmt::format("#alert-{}", alert.id)}}, text);
}

Html severity_mark(const Alert& alert) {
  if (alert.acknowledged) return tag("span", "faint", "acknowledged");
  return tag("b", name_of(alert.severity()), name_of(alert.severity()));
}

Html list_of(const std::vector<Fact>& facts) {
  Html list;
  for (const Fact& fact : facts) {
    if (fact.label == kCommandLabel) continue;
    list += tag("dt", fact.label);
    for (const std::string& line : fact.lines) list += tag("dd", line);
  }
  return tag("dl", list);
}

Html list_of(const std::vector<Step>& steps) {
  Html list;
  for (const Step& step : steps)
    list += tag("div", capitalised(step.purpose) + ":") + tag("code", step.command);
  return steps.empty() ? Html() : tag("details", tag("summary", "What to run next") + list);
}

Html summary(const Report& report) {
  std::array<uint64_t, kSeverityNames.size()> by_severity{};
  std::map<Cause, uint64_t> by_cause;
  uint64_t open = 0;
  uint64_t gaps = 0;
  for (const Analysis& analysis : report.analyses) {
    const Alert& alert = alert_of(analysis);
    if (alert.acknowledged) continue;
    ++open;
    ++by_cause[analysis.cause()];
    ++(alert.is_gap() ? gaps : by_severity.at(static_cast<size_t>(alert.severity())));
  }
  const std::string headline =
      open == 0
          ? "No alert is open"
          : fmt::format("{} a decision", counted(open, "alert") + (open == 1 ? " needs" : " need"));
  Html tiles;
  const auto add_tile = [&](uint64_t count, std::string_view style, std::string_view words) {
    tiles += tag("div", tag("b", count == 0 ? "faint" : style, std::to_string(count)) + words);
  };
  for (const Severity severity : {Severity::kCritical, Severity::kHigh, Severity::kMedium})
    add_tile(by_severity.at(static_cast<size_t>(severity)), name_of(severity), name_of(severity));
  add_tile(gaps, "medium", gaps == 1 ? "coverage gap" : "coverage gaps");
  add_tile(report.analyses.size() - open, "faint", "acknowledged");
  Html causes;
  for (const auto& [cause, count] : by_cause) {
    const CauseWords& words = words_for(cause);
    causes += tag(
        "li", tag("b", fmt::format("{} ({}). ", capitalised(words.title), count)) + words.meaning);
  }
  return tag("div", "faint",
             fmt::format("cuwarden report on {}, {}{}", report.folder, clock_text(report.time),
                         report.filter.empty() ? "" : ". Only alerts with " + report.filter)) +
         tag("h1", headline) +
         tag("p",
             "cuwarden compares the code that jobs load onto GPUs with a list of what they "
             "should load, their baseline. An alert is a reason to look, not a proof of malice.") +
         tag("div", "tiles", tiles) + tag("ul", causes);
}

Html coverage(const Report& report) {
  Html items;
  for (const Analysis& analysis : report.analyses) {
    const Alert& alert = alert_of(analysis);
    if (!alert.is_gap() && alert.kind != name_of(VerdictKind::kUnreadable)) continue;
    items += tag("li", link_to(alert, fmt::format("Alert {}", alert.id)) +
                           fmt::format(", {}, {}{}: {}", alert.kind, counted(alert.count, "time"),
                                       alert.acknowledged ? ", acknowledged" : "", alert.reason));
  }
  if (report.dropped != 0) {
    items += tag(
        "li", fmt::format("The alert store was full, and dropped {} that nobody had acknowledged.",
                          counted(report.dropped, "alert")));
  }
  for (const std::string& fault : report.baseline_faults) items += tag("li", capitalised(fault));
  return tag("h2", "Coverage gaps") +
         (items.markup().empty() ? tag("p", "No gap was recorded.") : tag("ul", items)) +
         tag("p", "faint",
             "Only findings are stored, so this page says nothing of a job or a host that cuwarden "
             "was not watching.");
}

Html table_of_alerts(const Report& report) {
  Html head;
  for (const char* name :
       {"Alert", "Severity", "Workload", "Likely cause", "Findings", "Last seen"})
    head += tag("th", name);
  Html rows = tag("tr", head);
  for (const Analysis& analysis : report.analyses) {
    const Alert& alert = alert_of(analysis);
    rows += tag("tr", tag("td", link_to(alert, std::to_string(alert.id))) +
                          tag("td", severity_mark(alert)) + tag("td", alert.workload) +
                          tag("td", capitalised(words_for(analysis.cause()).title)) +
                          tag("td", std::to_string(alert.count)) +
                          tag("td", clock_text(alert.last_seen)));
  }
  return tag("h2", "Alerts") + tag("div", "card scrolls", tag("table", rows));
}

Html card(const Analysis& analysis) {
  const Alert& alert = alert_of(analysis);
  const CauseWords& words = words_for(analysis.cause());
  Html content =
      tag("h3", Html(fmt::format("Alert {}: {}{} · ", alert.id, words.title,
                                 alert.workload.empty() ? "" : ", in " + alert.workload)) +
                    severity_mark(alert)) +
      list_of(facts_of(analysis));
  for (const Explanation& explanation : analysis.explanations) {
    std::vector<Step> steps = explanation.steps;
    if (&explanation == &analysis.explanations.back())
      steps.insert(steps.end(), analysis.steps.begin(), analysis.steps.end());
    const Html heading = analysis.explanations.size() == 1
                             ? Html()
                             : tag("h4", capitalised(words_for(explanation.cause).title));
    content +=
        tag("div", "module",
            heading + kernel_map(explanation) + list_of(facts_of(explanation)) + list_of(steps));
  }
  if (analysis.explanations.empty()) content += list_of(analysis.steps);
  return Html::element("section", {{"class", "card"}, {"id", fmt::format("alert-{}", alert.id)}},
                       content) +
         Html::literal("\n");
}

}  // namespace

std::string report_page(const Report& report) {
  Html body = summary(report) + coverage(report);
  if (!report.analyses.empty()) body += table_of_alerts(report);
  for (const Analysis& analysis : report.analyses) body += card(analysis);
  return fmt::format("{}{}</html>\n", kReportHead, tag("body", body).markup());
}

}  // namespace cuwarden
