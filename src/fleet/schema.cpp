#include "fleet/schema.h"

#include <sql_scripts.h>

#include "base/tell.h"
#include "cli/commands.h"

namespace cuwarden {
namespace {

// The script at index N makes version N + 1 from version N.
constexpr std::array<const char*, 1> kMigrations = {sql::tables_1};
constexpr uint64_t kVersion = kMigrations.size();

Status check_not_later(const Postgres& postgres, uint64_t version) {
  if (version <= kVersion) return Ok{};
  return Error{fmt::format("{} has schema {}, and this release knows schema {}; upgrade cuwarden",
                           postgres.place(), version, kVersion),
               kOtherSchema};
}

Result<uint64_t> version_before_init(Postgres& postgres) {
  if (TRY(postgres.number("SELECT to_regnamespace('cuwarden') IS NOT NULL")) == 0)
    return uint64_t{0};
  return postgres.number("SELECT cuwarden.schema_version()");
}

// Gives the version that it found.
Result<uint64_t> migrate(Postgres& postgres, const FleetInitOptions& options) {
  if (TRY(postgres.number("SELECT current_setting('server_encoding') = 'UTF8'")) == 0)
    return fail("{} is not in UTF-8; make one with `createdb -E UTF8 -T template0`",
                postgres.place());
  // A rollout may start several at once.
  TRY(postgres.run_script("BEGIN; SELECT pg_advisory_xact_lock(hashtext('cuwarden init'))"));
  const uint64_t found = TRY(version_before_init(postgres));
  TRY(check_not_later(postgres, found));
  for (uint64_t version = found; version < kVersion; ++version) {
    TRY(postgres.run_script(kMigrations.at(version)));
    TRY(postgres.run("UPDATE cuwarden.settings SET version = $1", {version + 1}));
  }
  for (const char* script : {sql::node_functions, sql::node_alerts, sql::node_inventory,
                             sql::node_evidence, sql::responder_functions, sql::access})
    TRY(postgres.run_script(script));
  if (options.keep_days) {
    // With a longer retention, nodes send again what they still have.
    TRY(
        postgres.run("UPDATE cuwarden.settings SET keep_days = $1, "
                     "pruned_before = least(pruned_before, now() - make_interval(days => $1::int))",
                     {*options.keep_days}));
  }
  if (options.evidence_quota)
    TRY(postgres.run("UPDATE cuwarden.settings SET evidence_quota = $1",
                     {*options.evidence_quota}));
  TRY(postgres.run_script("COMMIT"));
  return found;
}

}  // namespace

Result<int> init_fleet(const FleetInitOptions& options) {
  Postgres postgres = TRY(Postgres::connect(options.database));
  const auto found = migrate(postgres, options);
  if (!found && found.error().number == kNotAllowed) {
    return fail("{}; this needs the database's owner, and at first the right to create roles",
                found.error().message);
  }
  const uint64_t version = TRY(found);
  TRY(postgres.for_each(
      "SELECT keep_days, pg_size_pretty(evidence_quota) FROM cuwarden.settings", {},
      [&](PgRow row) {
        const std::string days = counted(row.number(), "day");
        tell(fmt::format(
            "{} {} schema {}; it keeps records for {}, and has room for {} of evidence",
            postgres.place(), version == kVersion ? "has" : "now has", kVersion, days, row.text()));
      }));
  if (version == 0)
    tell("give each login one of the roles cuwarden_node, cuwarden_reader and cuwarden_responder");
  return kExitClean;
}

Status check_schema(Postgres& postgres) {
  const auto version = postgres.number("SELECT cuwarden.schema_version()");
  if (!version && version.error().number == kNoSuchObject) {
    return Error{
        postgres.place() + " has no fleet; if it is the right database, run `cuwarden fleet init`",
        kNoSuchObject};
  }
  if (!version && version.error().number == kNotAllowed) {
    return Error{
        version.error().message +
            "; give this login the role cuwarden_node, cuwarden_reader or cuwarden_responder",
        kNotAllowed};
  }
  TRY(check_not_later(postgres, TRY(version)));
  if (*version == kVersion) return Ok{};
  return Error{fmt::format("{} has schema {}; run `cuwarden fleet init` to make that {}",
                           postgres.place(), *version, kVersion),
               kOtherSchema};
}

Result<Postgres> open_fleet(const std::string& database) {
  Postgres postgres = TRY(Postgres::connect(database));
  TRY(check_schema(postgres));
  return postgres;
}

Error with_role(Error error, Role role) {
  constexpr std::array<std::string_view, 3> kNames = {"node", "reader", "responder"};
  if (error.number == kNotAllowed)
    error.message +=
        fmt::format("; this needs the role cuwarden_{}", kNames.at(static_cast<size_t>(role)));
  return error;
}

Result<Postgres> open_fleet_to_read(const std::string& database) {
  Postgres postgres = TRY(open_fleet(database));
  if (const Status read = postgres.run("SELECT FROM cuwarden.settings"); !read)
    return with_role(read.error(), Role::kReader);
  return postgres;
}

}  // namespace cuwarden
