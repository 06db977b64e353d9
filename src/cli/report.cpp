#include "base/atomic_file.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/output.h"
#include "explain/report_page.h"

namespace cuwarden {
namespace {

// The most urgent. The others get their causes, but their modules are not read.
constexpr size_t kMaxExplainedAlerts = 200;

// A slip of the hand must not cost a key, a baseline or the store itself.
Status check_replaceable(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (file && !file->bytes().empty() && !path.ends_with(".html") && !file->bytes().starts_with('<'))
    return fail("{} is not a web page, so it is not replaced with a report", path);
  return check_writable(path);
}

}  // namespace

Result<int> report(const ReportOptions& options) {
  const bool to_file = options.output != "-";
  if (to_file) TRY(check_replaceable(options.output));
  AlertReader store = TRY(open_alerts(options.state));
  KnownBaselines baselines =
      TRY(KnownBaselines::of(TRY(open_baselines(options.baselines, {})), store));
  Explainer explainer(store, baselines, explainer_options(options.state));

  Report page{.time = now(), .folder = store.folder(), .filter = describe(options.filter)};
  for (const Alert& alert : TRY(select_alerts(store, options.filter))) {
    Analysis& analysis = page.analyses.emplace_back(TRY(explainer.triage(alert)));
    if (page.analyses.size() > kMaxExplainedAlerts) analysis.explanations.clear();
  }
  explainer.look_closely(page.analyses);
  const auto place = [](const Analysis& analysis) {
    const Alert alert = analysis.alert.value_or(Alert());
    return std::tuple(alert.acknowledged.has_value(), -static_cast<int>(alert.severity()),
                      analysis.cause());
  };
  std::stable_sort(
      page.analyses.begin(), page.analyses.end(),
      [&](const Analysis& left, const Analysis& right) { return place(left) < place(right); });
  page.dropped = TRY(store.dropped());
  page.baseline_faults.assign(baselines.faults().begin(), baselines.faults().end());

  const std::string html = report_page(page);
  TRY(to_file ? write_atomically(options.output, html, 0600) : print(html));
  tell(fmt::format("reported on {} of {}{}", counted(page.analyses.size(), "alert"), store.folder(),
                   to_file ? " in " + options.output : ""));
  return kExitClean;
}

}  // namespace cuwarden
