#include "fleet/prune.h"

#include "base/tell.h"
#include "cli/commands.h"
#include "explain/wording.h"
#include "fleet/schema.h"

namespace cuwarden {

Result<int> prune_fleet(const FleetPruneOptions& options) {
  Postgres postgres = TRY(open_fleet(options.database));
  Time before;
  const Status begun = postgres.for_each("SELECT cuwarden.responder_begin_pruning()", {},
                                         [&](PgRow row) { before = row.time(); });
  if (!begun) return with_role(begun.error(), Role::kResponder);
  std::vector<std::string> counts;
  for (const auto& [table, noun] : {std::pair("alerts", "alert"),
                                    {"evidence", "evidence file"},
                                    {"owners", "owner"},
                                    {"nodes", "node"}}) {
    const std::string step = fmt::format("SELECT cuwarden.responder_prune_{}()", table);
    uint64_t total = 0;
    while (const uint64_t count = TRY(postgres.number(step))) total += count;
    counts.push_back(counted(total, noun));
  }
  TRY(postgres.run("SELECT cuwarden.responder_end_pruning()"));
  tell(fmt::format("deleted what {} last saw before {}: {}", postgres.place(), clock_text(before),
                   join(counts, ", ")));
  return kExitClean;
}

}  // namespace cuwarden
