#include <unistd.h>

#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/output.h"
#include "explain/analysis_output.h"
#include "explain/subjects.h"

namespace cuwarden {
namespace {

// A longer number is the start of a digest.
constexpr size_t kMaxAlertDigits = 7;

bool names_alert(const std::string& target, const AlertSource& store) {
  return target.starts_with(store.addressing().target()) ||
         (consists_of(target, "0123456789") && target.size() <= kMaxAlertDigits);
}

// Those whose baselines the explanation needs.
Result<std::vector<uint64_t>> alerts_behind(const std::string& target, AlertSource& store) {
  if (names_alert(target, store)) return std::vector{TRY(parse_alert_number(target, store))};
  std::vector<uint64_t> alerts;
  if (const auto prefix = parse_digest_prefix(target)) {
    for (const auto& [alert, module] : TRY(store.sightings(*prefix))) alerts.push_back(alert);
  }
  return alerts;
}

Result<Analysis> triage(const ExplainOptions& options, AlertSource& store,
                        KnownBaselines& baselines, Explainer& explainer) {
  const std::string& target = options.target;
  if (names_alert(target, store))
    return explainer.triage(TRY(store.alert(TRY(parse_alert_number(target, store)))));
  if (access(target.c_str(), F_OK) == 0)
    return explainer.triage(
        TRY(subjects_of_file(target, options.baselines.empty(), store, baselines)));
  if (const auto prefix = parse_digest_prefix(target))
    return explainer.triage(TRY(subjects_of_digest(*prefix, store, baselines)));
  return fail("\"{}\" is not a file, the number of an alert, or 4 or more digits of a digest",
              target);
}

}  // namespace

Result<int> explain(const ExplainOptions& options) {
  const bool is_file = access(options.target.c_str(), F_OK) == 0;
  const auto opened = TRY((is_file ? open_alerts_if_readable : open_alerts)(options.location));
  AlertSource& store = *opened;
  KnownBaselines baselines =
      TRY(KnownBaselines::of(TRY(open_baselines(options.baselines, {})), store,
                             TRY(alerts_behind(options.target, store))));
  ExplainerOptions how;
  if (options.all) how.modules = kAllModules;
  for (const std::string& original : options.originals) TRY(open_regular_file(original));
  how.originals = options.originals;

  Explainer explainer(store, baselines, std::move(how));
  Analysis analysis = TRY(triage(options, store, baselines, explainer));
  explainer.look_closely({&analysis, 1});
  TRY(print(options.json ? analysis_json(analysis)
                         : analysis_text(analysis, options.all ? Length::kFull : Length::kBrief)));
  return kExitClean;
}

}  // namespace cuwarden
