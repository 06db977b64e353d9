#include "explain/report_page.h"

#include <span>

#include "base/text.h"
#include "explain/kernel_map.h"
#include "explain/report_head.h"
#include "explain/wording.h"
#include "model/owner.h"

namespace cuwarden {
namespace {

// Longer lists are folded.
constexpr size_t kMaxShownLines = 3;
constexpr size_t kMaxShownRows = 20;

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

Html folded(const std::string& summary, const Html& content) {
  return tag("details", tag("summary", summary) + content);
}

Html list_of(const std::vector<Fact>& facts) {
  Html list;
  for (const Fact& fact : facts) {
    if (fact.label == kCommandLabel) continue;
    list += tag("dt", fact.label);
    const bool is_long = fact.lines.size() > kMaxShownLines + 1;
    Html rest;
    for (size_t i = 0; i < fact.lines.size(); ++i) {
      const bool is_shown = !is_long || i < kMaxShownLines;
      (is_shown ? list : rest) += tag(is_shown ? "dd" : "div", fact.lines[i]);
    }
    if (is_long) list += tag("dd", folded("more", rest));
  }
  return tag("dl", list);
}

Html list_of(const std::vector<Step>& steps) {
  Html list;
  for (const Step& step : steps)
    list += tag("div", capitalised(step.purpose) + ":") + tag("code", step.command);
  return steps.empty() ? Html() : folded("What to run next", list);
}

std::vector<const Alert*> all_alerts(const Report& report) {
  std::vector<const Alert*> all;
  all.reserve(report.analyses.size() + report.left_out.size());
  for (const Analysis& analysis : report.analyses) all.push_back(&alert_of(analysis));
  for (const Alert& alert : report.left_out) all.push_back(&alert);
  return all;
}

Html summary(const Report& report) {
  const std::vector<const Alert*> all = all_alerts(report);
  std::array<uint64_t, kSeverityNames.size()> by_severity{};
  std::map<Cause, uint64_t> by_cause;
  uint64_t open = 0;
  uint64_t gaps = 0;
  for (const Alert* alert : all) {
    if (alert->acknowledged) continue;
    ++open;
    ++(alert->is_blind_spot() ? gaps : by_severity.at(static_cast<size_t>(alert->severity())));
  }
  for (const Analysis& analysis : report.analyses) {
    if (!alert_of(analysis).acknowledged) ++by_cause[analysis.cause()];
  }
  const uint64_t urgent = open - by_severity.at(static_cast<size_t>(Severity::kLow));
  const std::string headline =
      open == 0     ? "No alert is open"
      : urgent == 0 ? "Only low alerts are open"
                    : counted(urgent, "alert") + (urgent == 1 ? " needs" : " need") + " a decision";
  Html tiles;
  const auto add_tile = [&](uint64_t count, std::string_view style, std::string_view words) {
    tiles += tag("div", tag("b", count == 0 ? "faint" : style, std::to_string(count)) + words);
  };
  for (const Severity severity :
       {Severity::kCritical, Severity::kHigh, Severity::kMedium, Severity::kLow})
    add_tile(by_severity.at(static_cast<size_t>(severity)), name_of(severity), name_of(severity));
  add_tile(gaps, "medium", gaps == 1 ? "coverage gap" : "coverage gaps");
  add_tile(all.size() - open, "faint", "acknowledged");
  Html warnings;
  for (const std::string& warning : report.warnings)
    warnings += tag("p", "high", capitalised(warning) + ".");
  Html causes;
  for (const auto& [cause, count] : by_cause) {
    const CauseWords& words = words_for(cause);
    causes += tag(
        "li", tag("b", fmt::format("{} ({}). ", capitalised(words.title), count)) + words.meaning);
  }
  return tag("div", "faint",
             fmt::format("cuwarden report on {}, {}{}", report.place, clock_text(report.time),
                         report.filter.empty() ? "" : ". Only alerts with " + report.filter)) +
         tag("h1", headline) + warnings +
         tag("p",
             "cuwarden compares the code that jobs load onto GPUs with a list of what they "
             "should load, their baseline. An alert is a reason to look, not a proof of malice.") +
         tag("div", "tiles", tiles) +
         (report.left_out.empty()
              ? Html()
              : tag("p", fmt::format("The causes and the alerts below are those of the {} most "
                                     "urgent. A filter shows the other {}.",
                                     report.analyses.size(), report.left_out.size()))) +
         tag("ul", causes);
}

Html coverage(const Report& report) {
  Html items;
  Html further_items;
  size_t gaps = 0;
  uint64_t undeclared = 0;
  for (const Alert* alert : all_alerts(report))
    undeclared += alert->is_gap() && !alert->is_blind_spot() ? 1 : 0;
  for (const Analysis& analysis : report.analyses) {
    const Alert& alert = alert_of(analysis);
    if (!alert.is_unchecked()) continue;
    (++gaps > kMaxShownLines + 1 ? further_items : items) +=
        tag("li", link_to(alert, fmt::format("Alert {}", alert.id)) +
                      fmt::format(", {}, {}{}: {}", alert.kind, counted(alert.count, "time"),
                                  alert.acknowledged ? ", acknowledged" : "", alert.reason));
  }
  if (gaps > kMaxShownLines + 1) {
    items += tag(
        "li", folded(fmt::format("{} more", gaps - kMaxShownLines - 1), tag("ul", further_items)));
  }
  if (const auto unshown = std::ranges::count_if(report.left_out, &Alert::is_unchecked);
      unshown != 0)
    items +=
        tag("li", fmt::format("This page leaves out {} about gaps.", counted(unshown, "alert")));
  if (undeclared != 0) {
    items += tag("li", fmt::format("Jobs without a baseline have {}. Their code was examined, but "
                                   "had nothing to be checked against.",
                                   counted(undeclared, "alert")));
  }
  if (report.dropped != 0) {
    items += tag("li", fmt::format("{} was full, and dropped {} that nobody had acknowledged.",
                                   report.overview ? "A node's alert store" : "The alert store",
                                   counted(report.dropped, "alert")));
  }
  for (const std::string& fault : report.baseline_faults) items += tag("li", capitalised(fault));
  return tag("h2", "Coverage gaps") +
         (items.markup().empty() ? tag("p", "No gap was recorded.") : tag("ul", items)) +
         tag("p", "faint",
             report.overview ? "This page says nothing of a node that has never reported."
                             : "Only findings are stored, so this page says nothing of a job or a "
                               "host that cuwarden "
                               "was not watching.");
}

// Its name tells most, and the whole path is on the alert's card.
std::string file_of(const Analysis& analysis) {
  const Alert& alert = alert_of(analysis);
  if (!alert.path.empty()) return alert.path.substr(alert.path.rfind('/') + 1);
  const bool is_from_memory = !analysis.explanations.empty() && !alert.is_low &&
                              analysis.explanations.front().seen.module.origin == Origin::kMemory;
  return is_from_memory ? "(memory)" : "";
}

Html remarks_on(const Analysis& analysis) {
  const Alert& alert = alert_of(analysis);
  Html remarks;
  if (alert.has_mining_traits && analysis.cause() != Cause::kMiningTraits)
    remarks += tag("div", "faint", "with mining traits");
  if (alert.has_new_code()) remarks += tag("div", "faint", "new to the fleet");
  return remarks;
}

Html row_of(const Analysis& analysis) {
  const Alert& alert = alert_of(analysis);
  const SeenProcess first = analysis.processes.empty() ? SeenProcess() : analysis.processes.front();
  const std::string owner = alert.owner.empty() ? owner_of(first.process).text() : alert.owner;
  return tag(
      "tr",
      tag("td", link_to(alert, std::to_string(alert.id))) + tag("td", severity_mark(alert)) +
          tag("td", alert.host_count > 1 ? counted(alert.host_count, "node") : first.host) +
          tag("td", "wraps", owner) + tag("td", alert.workload) +
          tag("td", "wraps", file_of(analysis)) +
          tag("td", Html(capitalised(words_for(analysis.cause()).title)) + remarks_on(analysis)) +
          tag("td", std::to_string(alert.count)) +
          tag("td", clock_text(alert.last_seen).substr(0, 16)));
}

Html table_of(std::span<const Analysis> analyses) {
  Html head;
  for (const char* name : {"Alert", "Severity", "Host", "Owner", "Workload", "File", "Likely cause",
                           "Findings", "Last seen, UTC"}) {
    head += tag("th", name);
  }
  Html rows = tag("tr", head);
  for (const Analysis& analysis : analyses) rows += row_of(analysis);
  return tag("div", "card scrolls", tag("table", rows));
}

// Those that can wait come last in a report: the low ones and the acknowledged ones.
size_t count_urgent(const Report& report) {
  return std::ranges::count_if(report.analyses, [](const Analysis& analysis) {
    return !alert_of(analysis).is_low && !alert_of(analysis).acknowledged;
  });
}

Html table_of_alerts(const Report& report) {
  const std::span all(report.analyses);
  const size_t shown = all.size() <= kMaxShownRows / 2
                           ? all.size()
                           : std::clamp(count_urgent(report), kMaxShownLines, kMaxShownRows);
  Html html = tag("h2", "Alerts") + table_of(all.first(shown));
  if (shown < all.size())
    html += folded(counted(all.size() - shown, "more alert"), table_of(all.subspan(shown)));
  return html;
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
  Html body = summary(report) + report.overview.value_or(Html()) + coverage(report);
  if (!report.analyses.empty()) body += table_of_alerts(report);
  Html low_cards;
  for (const Analysis& analysis : report.analyses)
    (alert_of(analysis).is_low ? low_cards : body) += card(analysis);
  if (!low_cards.markup().empty()) body += folded("The low alerts in full", low_cards);
  return fmt::format("{}{}</html>\n", kReportHead, tag("body", body).markup());
}

}  // namespace cuwarden
