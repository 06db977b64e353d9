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
  std::string alerts;
  TRY(postgres.for_each(
      "SELECT count(*), count(*) FILTER (WHERE acknowledged_at IS NULL) FROM cuwarden.alerts "
      "WHERE last_seen < $1",
      {before}, [&](PgRow row) {
        alerts = counted(row.number(), "alert");
        if (const uint64_t open = row.number(); open != 0)
          alerts += fmt::format(" ({} open)", open);
      }));
  const auto prune = [&](std::string_view table) -> Result<uint64_t> {
    const std::string step = fmt::format("SELECT cuwarden.responder_prune_{}()", table);
    uint64_t total = 0;
    while (const uint64_t count = TRY(postgres.number(step))) total += count;
    return total;
  };
  TRY(prune("alerts"));
  const uint64_t files = TRY(prune("evidence"));
  const uint64_t owners = TRY(prune("owners"));
  const uint64_t nodes = TRY(prune("nodes"));
  TRY(postgres.run("SELECT cuwarden.responder_end_pruning()"));
  tell(fmt::format("deleted what {} last saw before {}: {}, {}, loads of {}, {}", postgres.place(),
                   clock_text(before), alerts, counted(files, "evidence file"),
                   counted(owners, "owner"), counted(nodes, "node")));
  return kExitClean;
}

}  // namespace cuwarden
