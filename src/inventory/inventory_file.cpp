#include "inventory/inventory_file.h"

#include <unistd.h>

#include "alerts/state_folder.h"
#include "base/file.h"

namespace cuwarden {
namespace {

constexpr uint64_t kFormatVersion = 1;

// Digests are in hex. The last three tables hold only processes that ran at the latest write.
constexpr std::string_view kSchema = R"(
CREATE TABLE settings(name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE owners(
  id INTEGER PRIMARY KEY AUTOINCREMENT, image TEXT, container TEXT, pod TEXT, job TEXT, user TEXT,
  workload TEXT, last_seen INT, modules INT DEFAULT 0, forgotten INT DEFAULT 0,
  UNIQUE(image, container, pod, job, user));
CREATE TABLE sources(
  id INTEGER PRIMARY KEY, path TEXT, provenance TEXT, package TEXT, version TEXT,
  UNIQUE(path, provenance, package, version));
CREATE TABLE loads(
  owner INT REFERENCES owners ON DELETE CASCADE, digest TEXT, source INT, status TEXT,
  first_seen INT, last_seen INT, PRIMARY KEY(owner, digest)) WITHOUT ROWID;
CREATE TABLE processes(
  id INTEGER PRIMARY KEY, owner INT, boot TEXT, pid INT, start_ticks INT, cgroup_id INT,
  workload TEXT, facts TEXT, is_whole INT DEFAULT 1, UNIQUE(boot, pid, start_ticks));
CREATE TABLE process_modules(
  process INT REFERENCES processes ON DELETE CASCADE, digest TEXT, source INT, origin TEXT,
  api TEXT, is_revoked INT, PRIMARY KEY(process, digest)) WITHOUT ROWID;
CREATE TABLE module_records(digest TEXT PRIMARY KEY, record TEXT);
)";

// Releases that do not know this table pass over it.
constexpr std::string_view kSlurmTable = R"(
TABLE slurm_steps(
  owner INT REFERENCES owners ON DELETE CASCADE, job TEXT, step TEXT, user TEXT, account TEXT,
  partition TEXT, UNIQUE(owner, step))
)";

Result<bool> has_slurm_table(Database& database) {
  return TRY(database.number("SELECT 1 FROM sqlite_schema WHERE name = 'slurm_steps'")) != 0;
}

Result<uint64_t> format_of(Database& database, const std::string& path) {
  const uint64_t version = TRY(database.number("PRAGMA user_version"));
  if (version <= kFormatVersion) return version;
  return fail("{}: it is in format {}, and this release knows format {}; upgrade cuwarden", path,
              version, kFormatVersion);
}

}  // namespace

std::string inventory_path(const std::string& state_folder) {
  return state_folder + "/inventory.db";
}

Result<Database> create_inventory(const std::string& state_folder) {
  const std::string path = inventory_path(state_folder);
  TRY(make_private_file(path));
  Database database = TRY(Database::open(path, Waiting::kSomeSeconds));
  if (TRY(format_of(database, path)) != 0 && TRY(has_slurm_table(database))) return database;
  const auto make_tables = [&]() -> Status {
    if (TRY(format_of(database, path)) == 0)
      TRY(database.run_script(fmt::format("{} PRAGMA user_version = {}", kSchema, kFormatVersion)));
    if (TRY(has_slurm_table(database))) return Ok{};
    return database.run_script(fmt::format("CREATE {}", kSlurmTable));
  };
  TRY(database.transaction(make_tables, Waiting::kSomeSeconds));
  return database;
}

Result<std::optional<Database>> open_inventory(const std::string& state_folder) {
  const std::string path = inventory_path(state_folder);
  if (access(path.c_str(), F_OK) != 0) {
    if (errno != ENOENT) return system_error(state_folder);
    return std::optional<Database>();
  }
  Database database = TRY(Database::open(path, Waiting::kSomeSeconds));
  if (TRY(format_of(database, path)) == 0) return std::optional<Database>();
  // A reader changes nothing.
  if (!TRY(has_slurm_table(database)))
    TRY(database.run_script(fmt::format("CREATE TEMP {}", kSlurmTable)));
  return std::optional(std::move(database));
}

std::string boot_id() {
  const auto id = read_file("/proc/sys/kernel/random/boot_id", 100);
  return id ? *id : "";
}

}  // namespace cuwarden
