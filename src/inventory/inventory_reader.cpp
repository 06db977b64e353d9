#include "inventory/inventory_reader.h"

#include "base/text.h"
#include "platform/proc.h"

namespace cuwarden {

Result<std::vector<SlurmJob>> slurm_steps_of(Database& inventory, uint64_t owner) {
  std::vector<SlurmJob> steps;
  TRY(inventory.for_each(
      "SELECT job, step, user, account, partition FROM slurm_steps WHERE owner = ? "
      "ORDER BY rowid LIMIT 64",
      {owner}, [&](Row row) {
        steps.push_back({row.text(), row.text(), row.text(), row.text(), row.text()});
      }));
  return steps;
}

Result<InventoryReader> InventoryReader::open(const std::string& state_folder) {
  std::optional<Database> database = TRY(open_inventory(state_folder));
  if (!database) {
    return fail("no agent has kept an inventory in {}; the agent's needs sudo, or --state",
                state_folder);
  }
  return InventoryReader(state_folder, std::move(*database));
}

Result<std::vector<OwnerEntry>> InventoryReader::owners(const Filter& filter) {
  // An empty digest stands for all.
  return owners_of("", filter);
}

Result<std::vector<OwnerEntry>> InventoryReader::owners_of(const std::string& hex_digest,
                                                           const Filter& filter) {
  std::vector<std::pair<uint64_t, OwnerEntry>> all;
  TRY(database_.for_each(
      "SELECT id, image, container, pod, job, user, workload, forgotten FROM owners "
      "ORDER BY last_seen DESC, id DESC",
      {}, [&](Row row) {
        const uint64_t id = row.number();
        all.emplace_back(id,
                         OwnerEntry{{row.text(), row.text(), row.text(), row.text(), row.text()},
                                    row.text(),
                                    row.number()});
      }));
  const std::string boot = boot_id();
  // Every digest in hex sorts before "g".
  const std::string last = hex_digest.empty() ? "g" : hex_digest;
  std::vector<OwnerEntry> entries;
  for (auto& [id, listed] : all) {
    OwnerEntry entry = std::move(listed);
    if (entry.owner.text().find(filter.owner) == std::string::npos) continue;
    TRY(database_.for_each(
        "SELECT pid, start_ticks FROM processes WHERE owner = ? AND boot = ? AND EXISTS "
        "(SELECT 1 FROM process_modules WHERE process = id AND digest BETWEEN ? AND ?) ORDER BY "
        "pid",
        {id, boot, hex_digest, last}, [&](Row row) {
          const auto pid = static_cast<pid_t>(row.number());
          if (is_running(pid, row.number())) entry.running.push_back(pid);
        }));
    TRY(database_.for_each(
        "SELECT path, provenance, package, version, status, count(*), min(first_seen), "
        "max(last_seen) FROM loads JOIN sources ON id = source "
        "WHERE owner = ? AND digest BETWEEN ? AND ? AND last_seen >= ? "
        "GROUP BY source, status ORDER BY count(*) DESC, path",
        {id, hex_digest, last, entry.running.empty() ? filter.since : Time::min()}, [&](Row row) {
          entry.groups.push_back({row.text(), parse_provenance(row.text()), row.text(), row.text(),
                                  parse_module_status(row.text()), row.number(), row.time(),
                                  row.time()});
        }));
    entry.slurm_steps = TRY(slurm_steps_of(database_, id));
    if (!entry.groups.empty()) entries.push_back(std::move(entry));
  }
  return entries;
}

Result<std::vector<std::string>> InventoryReader::digests_from(const std::string& hex_start) {
  return database_.texts(
      "SELECT DISTINCT digest FROM owners CROSS JOIN loads ON owner = id "
      "WHERE digest >= ?1 AND digest < ?1 || 'g' LIMIT 2",
      {hex_start});
}

Result<std::vector<std::string>> InventoryReader::shared_baselines() {
  std::vector<std::string> paths;
  for (const std::string& lines :
       TRY(database_.texts("SELECT value FROM settings WHERE name = 'shared'"))) {
    for (const std::string_view path : split(lines, "\n")) paths.emplace_back(path);
  }
  return paths;
}

Result<std::vector<std::string>> InventoryReader::losses() {
  return losses_of(database_);
}

Result<std::vector<std::string>> losses_of(Database& inventory) {
  std::vector<std::string> losses;
  const auto add = [&](const char* sql, std::string_view noun, std::string_view rest) -> Status {
    if (const uint64_t count = TRY(inventory.number(sql)); count != 0)
      losses.push_back(fmt::format("the inventory lacks {} {}", counted(count, noun), rest));
    return Ok{};
  };
  TRY(add("SELECT value FROM settings WHERE name = 'dropped_owners'", "owner",
          "that had to make way for newer ones"));
  TRY(add("SELECT sum(forgotten) FROM owners", "module", "of owners that load very many"));
  TRY(add("SELECT value FROM settings WHERE name = 'dropped_loads'", "load",
          "that could not be written in time"));
  return losses;
}

}  // namespace cuwarden
