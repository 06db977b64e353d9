#include "base/atomic_file.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/fleet_commands.h"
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
  const auto opened = TRY(open_alerts(options.location));
  AlertSource& store = *opened;
  Report page{.time = now(), .place = store.place(), .filter = describe(options.filter)};
  std::vector<Alert> alerts = TRY(select_alerts(store, options.filter));
  if (options.location.is_fleet) {
    page.overview = TRY(fleet_commands()->overview(options.location.database));
    // A fleet can have more alerts than a browser can show.
    const size_t shown = std::min(alerts.size(), kMaxExplainedAlerts);
    page.left_out.assign(alerts.begin() + static_cast<ptrdiff_t>(shown), alerts.end());
    alerts.resize(shown);
  }
  std::vector<uint64_t> ids(alerts.size());
  std::ranges::transform(alerts, ids.begin(), &Alert::id);
  KnownBaselines baselines =
      TRY(KnownBaselines::of(TRY(open_baselines(options.baselines, {})), store, ids));
  Explainer explainer(store, baselines, {.finds_rarity_when_low = false});
  for (const Alert& alert : alerts) {
    Analysis& analysis = page.analyses.emplace_back(TRY(explainer.triage(alert)));
    if (page.analyses.size() > kMaxExplainedAlerts) analysis.explanations.clear();
  }
  explainer.look_closely(page.analyses);
  const auto place = [](const Analysis& analysis) {
    const Alert alert = analysis.alert.value_or(Alert());
    return std::tuple(alert.acknowledged.has_value(), -static_cast<int>(alert.severity()),
                      !alert.has_new_code(), analysis.cause());
  };
  std::stable_sort(
      page.analyses.begin(), page.analyses.end(),
      [&](const Analysis& left, const Analysis& right) { return place(left) < place(right); });
  page.dropped = TRY(store.dropped());
  page.baseline_faults.assign(baselines.faults().begin(), baselines.faults().end());

  const std::string html = report_page(page);
  TRY(to_file ? write_atomically(options.output, html, 0600) : print(html));
  tell(fmt::format("reported on {} of {}{}",
                   counted(page.analyses.size() + page.left_out.size(), "alert"), store.place(),
                   to_file ? " in " + options.output : ""));
  return kExitClean;
}

}  // namespace cuwarden
