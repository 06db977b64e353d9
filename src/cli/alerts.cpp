#include <unistd.h>

#include "alerts/facts.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/output.h"
#include "cli/table.h"
#include "cli/targets.h"
#include "explain/analysis_output.h"
#include "explain/wording.h"
#include "model/event_codec.h"

namespace cuwarden {
namespace {

// Log pipelines drop long lines. `explain` has the rest.
constexpr uint64_t kMaxListedInJson = 16;
constexpr size_t kMaxShownSize = 100;

Result<std::string> json_of(const Alert& alert, AlertSource& store) {
  const auto modules = TRY(store.modules_of(alert.id, kMaxListedInJson));
  auto processes = TRY(store.processes_of(alert.id, kMaxListedInJson));
  JsonLine line;
  line.field("type", "alert");
  write_alert(line, alert);
  if (!processes.empty() && !alert.is_outage()) write_slurm(line, processes.front().process.slurm);
  line.objects("modules", modules, [&](const SeenModule& seen) { write_module(line, seen); });
  // A command line can hold secrets, and this output is made to be sent on.
  for (SeenProcess& seen : processes) seen.process.command.clear();
  line.objects("processes", processes, [&](const SeenProcess& seen) { write_process(line, seen); });
  return line.finish();
}

Result<std::string> what_of(const Alert& alert, AlertSource& store) {
  std::vector<std::string> parts;
  if (alert.has_new_code()) parts.emplace_back("new to the fleet");
  if (alert.has_mining_traits) parts.emplace_back("mining traits");
  const auto first = TRY(store.modules_of(alert.id, 1));
  if (alert.is_low) {
    return fmt::format("{}{}", alert.acknowledged ? "(acknowledged) " : "",
                       shorten(alert.reason, kMaxShownSize));
  }
  if (alert.module_count > 1) {
    parts.push_back(counted(alert.module_count, "module") +
                    (alert.unlisted != 0 ? " and more" : ""));
  } else if (!first.empty() && first.front().module.digest) {
    parts.push_back(digest_text(first.front().module.digest.value_or(Digest{})).substr(0, 19));
  }
  if (!alert.path.empty()) parts.push_back(shorten(alert.path, kMaxShownSize));
  const bool is_undeclared = alert.is_gap() && !alert.is_blind_spot();
  if (is_undeclared && !first.empty() && first.front().module.provenance) {
    parts.emplace_back(describe(first.front().module.provenance.value_or(Provenance::kMemory)));
  } else if (alert.is_gap() ||
             (alert.module_count == 1 && alert.kind != name_of(VerdictKind::kUnknown))) {
    parts.push_back(shorten(alert.reason, kMaxShownSize));
  } else if (alert.path.empty() && !first.empty() && !first.front().kernels.empty()) {
    parts.push_back(shorten(kernel_text(first.front().kernels.front()), kMaxShownSize));
  }
  return (alert.acknowledged ? "(acknowledged) " : "") + join(parts, ", ");
}

Result<std::string> table_of(const std::vector<Alert>& alerts, AlertSource& store) {
  std::vector<std::vector<std::string>> rows = {
      {"ALERT", "SEVERITY", "KIND", "WORKLOAD", "COUNT", "LAST SEEN", "OWNER", "WHAT"}};
  constexpr size_t kNodesColumn = 5;
  const bool is_fleet = store.addressing().is_fleet;
  if (is_fleet) rows.back().insert(rows.back().begin() + kNodesColumn, "NODES");
  for (const Alert& alert : alerts) {
    const std::string what = TRY(what_of(alert, store));
    rows.push_back({std::to_string(alert.id), std::string(name_of(alert.severity())), alert.kind,
                    alert.workload, std::to_string(alert.count), clock_text(alert.last_seen),
                    shorten(alert.owner, kMaxShownSize), what});
    if (is_fleet)
      rows.back().insert(rows.back().begin() + kNodesColumn, std::to_string(alert.host_count));
  }
  return table_text(rows);
}

}  // namespace

Result<int> list_alerts(const AlertsOptions& options) {
  const auto opened = TRY(open_alerts(options.location));
  AlertSource& store = *opened;
  std::vector<Alert> alerts = TRY(select_alerts(store, options.filter));
  const auto is_acknowledged = [](const Alert& alert) { return alert.acknowledged.has_value(); };
  const size_t acknowledged = std::count_if(alerts.begin(), alerts.end(), is_acknowledged);
  const size_t open = alerts.size() - acknowledged;
  if (!options.all) std::erase_if(alerts, is_acknowledged);

  TRY(store.read_ahead(alerts, options.json ? kMaxListedInJson : 1,
                       options.json ? kMaxListedInJson : 0));
  if (options.json) {
    for (const Alert& alert : alerts) TRY(print(TRY(json_of(alert, store))));
  } else if (!alerts.empty()) {
    TRY(print(TRY(table_of(alerts, store))));
  }
  for (const std::string& warning : TRY(store.warnings())) tell("warning: " + warning);
  // Looking in the wrong place must not pass for having no alerts.
  if (!store.exists() && !options.location.state && getenv("CUWARDEN_STATE") == nullptr &&
      geteuid() != 0 && access("/var/lib/cuwarden", F_OK) == 0) {
    return fail("there are no alerts of yours in {}; those of the agent need sudo", store.place());
  }
  const std::string filter = describe(options.filter);
  tell(
      !store.exists()
          ? "no alert has been stored in " + store.place()
          : fmt::format("{} in {}{}{}{}", counted(open, "open alert"), store.place(),
                        filter.empty() ? "" : " with " + filter,
                        acknowledged == 0 ? "" : fmt::format(", and {} acknowledged", acknowledged),
                        open == 0 ? ""
                                  : fmt::format("; `{} explain ALERT` says more",
                                                store.addressing().program())));
  return open == 0 ? kExitClean : kExitFindings;
}

Result<int> acknowledge_alerts(const AcknowledgeOptions& options) {
  const auto store = TRY(open_alerts(options.location));
  std::vector<uint64_t> ids;
  ids.reserve(options.alerts.size());
  for (const std::string& text : options.alerts)
    ids.push_back(TRY(parse_alert_number(text, *store)));
  std::optional<Acknowledgement> acknowledgement;
  if (!options.undo) acknowledgement = {now(), TRY(who_decides(options.by)), options.note};
  TRY(store->acknowledge(ids, acknowledgement));
  tell(fmt::format("{} {}", options.undo ? "reopened" : "acknowledged",
                   counted(ids.size(), "alert")));
  return kExitClean;
}

}  // namespace cuwarden
