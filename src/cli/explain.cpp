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

Result<Analysis> triage(const ExplainOptions& options, AlertReader& store,
                        KnownBaselines& baselines, Explainer& explainer) {
  const std::string& target = options.target;
  if (target.starts_with("alert:") ||
      (consists_of(target, "0123456789") && target.size() <= kMaxAlertDigits))
    return explainer.triage(TRY(store.alert(TRY(parse_alert_number(target)))));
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
  AlertReader store = TRY((is_file ? open_alerts_if_readable : open_alerts)(options.state));
  KnownBaselines baselines =
      TRY(KnownBaselines::of(TRY(open_baselines(options.baselines, {})), store));
  ExplainerOptions how = explainer_options(options.state);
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
