#include "inventory/inventory_writer.h"

#include "alerts/facts.h"
#include "base/file.h"
#include "base/text.h"
#include "baseline/records.h"
#include "model/owner.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

Status add_to_counter(Database& database, std::string_view name, uint64_t count) {
  if (count == 0) return Ok{};
  return database.run(
      "INSERT INTO settings VALUES(?, ?2) ON CONFLICT DO UPDATE SET value = value + ?2",
      {name, count});
}

Result<uint64_t> add_source(Database& database, const RememberedModule& module) {
  const Source package = module.record.sources.empty() ? Source() : *module.record.sources.begin();
  const auto& provenance = module.facts.provenance;
  return database.number(
      "INSERT INTO sources(path, provenance, package, version) VALUES(?, ?, ?, ?) "
      "ON CONFLICT DO UPDATE SET path = path RETURNING id",
      {module.facts.path, provenance ? name_of(*provenance) : "", package.package,
       package.version});
}

std::string encode_record(const RememberedModule& module) {
  ModuleRecord record{module.facts.format, module.facts.size, module.record.images};
  record.sources.insert({std::string(kLearned)});  // The format wants one.
  return module_line(module.facts.digest.value_or(Digest{}), record);
}

Result<RememberedModule> module_of(Row& row) {
  JsonDocument document;
  const JsonObject line = TRY(document.parse(row.text()));
  RememberedModule module{.record = parse_module(line)};
  module.facts = {
      parse_digest_field(line, "digest"), module.record.format, module.record.size,
      parse_origin(row.text()),           row.text(),           parse_provenance(row.text())};
  module.record.sources = {{.package = row.text(), .version = row.text()}};
  module.api = row.text();
  TRY(document.check());
  return module;
}

}  // namespace

InventoryWriter::InventoryWriter(std::string state_folder, InventoryLimits limits,
                                 RunningProcesses& running, std::function<void(Notice)> notify)
    : state_folder_(std::move(state_folder)),
      limits_(limits),
      running_(running),
      notify_(std::move(notify)) {}

Status InventoryWriter::with_database(const std::function<Status(Database&)>& work) {
  const auto attempt = [&]() -> Status {
    if (!database_) database_ = TRY(create_inventory(state_folder_));
    Database& database = *database_;
    return database.transaction([&] { return work(database); }, Waiting::kSomeSeconds);
  };
  Status done = attempt();
  const std::string path = inventory_path(state_folder_);
  if (!done && done.error().number == kDamagedDatabase) {
    database_.reset();
    if (rename(path.c_str(), (path + ".damaged").c_str()) == 0) {
      notify_({"agent", "inventory_set_aside",
               fmt::format("the inventory was damaged, so a new one takes its place; the old one "
                           "is {}.damaged",
                           path),
               "", "", true});
      done = attempt();
    }
  }
  if (!is_failing_.exchange(!done) && !done) {
    notify_({"agent", "inventory_failed",
             "the inventory will be written once that is possible: " + done.error().message, "", "",
             true});
  }
  return done;
}

std::vector<Process> InventoryWriter::restore() {
  std::vector<Process> ended;
  (void)with_database([&](Database& database) -> Status {
    ended.clear();
    for (const std::string& facts : TRY(forget_ended(database))) {
      if (auto seen = decode_process(facts)) ended.push_back(std::move(seen->process));
    }
    return read_running(database);
  });
  return ended;
}

Status InventoryWriter::read_running(Database& database) {
  struct Found {
    uint64_t id;
    RunningProcesses::Loader loader;
    bool is_whole;
    std::string facts;
  };
  std::vector<Found> all;
  TRY(database.for_each(
      "SELECT id, pid, start_ticks, cgroup_id, workload, is_whole, facts FROM processes", {},
      [&](Row row) {
        all.push_back({row.number(),
                       {.ref = {.pid = static_cast<pid_t>(row.number()),
                                .start_ticks = row.number(),
                                .cgroup_id = row.number()},
                        .workload = row.text()},
                       row.number() != 0,
                       row.text()});
      }));
  for (Found& found : all) {
    const Process& process = found.loader.process = TRY(decode_process(found.facts)).process;
    ProcessRef& ref = found.loader.ref;
    std::tie(ref.uid, ref.cgroup, ref.parents) =
        std::tuple(process.uid.value_or(0), process.cgroup, process.parents);
    std::vector<std::pair<RememberedModule, bool>> modules;
    TRY(database.for_each(
        "SELECT record, origin, path, provenance, package, version, api, is_revoked "
        "FROM process_modules "
        "JOIN module_records USING(digest) JOIN sources ON sources.id = source WHERE process = ?",
        {found.id}, [&](Row row) {
          auto module = module_of(row);
          if (module) modules.emplace_back(std::move(*module), row.number() != 0);
          found.is_whole = found.is_whole && module;
        }));
    running_.restore(std::move(found.loader), modules, found.is_whole);
  }
  return Ok{};
}

void InventoryWriter::write(const std::vector<std::string>& shared_paths) {
  RunningProcesses::News news = running_.take_news();
  const Status written = with_database([&](Database& database) -> Status {
    TRY(database.run("INSERT OR REPLACE INTO settings VALUES('shared', ?)",
                     {join(shared_paths, "\n")}));
    TRY(add(database, news));
    if (news.have_processes_ended) TRY(forget_ended(database));
    return keep_within_limits(database);
  });
  if (!written) running_.put_back(std::move(news));
}

Result<InventoryWriter::Ids> InventoryWriter::add_loader(Database& database,
                                                         const RunningProcesses::Loader& loader) {
  const Owner owner = owner_of(loader.process);
  Ids ids;
  ids.owner = TRY(database.number(
      "INSERT INTO owners(image, container, pod, job, user, workload, last_seen) "
      "VALUES(?, ?, ?, ?, ?, ?6, ?7) ON CONFLICT DO UPDATE SET workload = ?6, last_seen = ?7 "
      "RETURNING id",
      {owner.image, owner.container, owner.pod, owner.job, owner.user, loader.workload, now()}));
  if (const auto& slurm = loader.process.slurm) {
    TRY(database.run(
        "INSERT OR IGNORE INTO slurm_steps VALUES(?, ?, ?, ?, ?, ?)",
        {ids.owner, slurm->job, slurm->step, slurm->user, slurm->account, slurm->partition}));
  }
  const ProcessRef& ref = loader.ref;
  if (!is_running(ref.pid, ref.start_ticks)) return ids;
  SeenProcess seen{.process = loader.process};
  seen.process.command.clear();  // It can hold secrets.
  ids.process = TRY(database.number(
      "INSERT INTO processes(owner, boot, pid, start_ticks, cgroup_id, workload, facts) "
      "VALUES(?1, ?, ?, ?, ?5, ?6, ?7) "
      "ON CONFLICT DO UPDATE SET owner = ?1, cgroup_id = ?5, workload = ?6, facts = ?7 RETURNING "
      "id",
      {ids.owner, boot_, ref.pid, ref.start_ticks, ref.cgroup_id, loader.workload,
       encode_process(seen)}));
  return ids;
}

Status InventoryWriter::add(Database& database, const RunningProcesses::News& news) {
  const RunningProcesses::Loader* loader = nullptr;
  Ids ids;
  for (const auto& [key, sighting] : news.sightings) {
    if (std::exchange(loader, key.first) != key.first) ids = TRY(add_loader(database, *loader));
    const RememberedModule& module = *sighting.module;
    const std::string digest = to_hex(bytes_of(key.second));
    const uint64_t source = TRY(add_source(database, module));
    const uint64_t was_known = TRY(database.number(
        "UPDATE loads SET source = ?, status = ?, first_seen = min(first_seen, ?), "
        "last_seen = max(last_seen, ?) WHERE owner = ? AND digest = ? RETURNING 1",
        {source, name_of(sighting.status), sighting.first, sighting.last, ids.owner, digest}));
    if (was_known == 0 && sighting.first <= sighting.last) {
      TRY(database.run(
          "INSERT INTO loads VALUES(?, ?, ?, ?, ?, ?)",
          {ids.owner, digest, source, name_of(sighting.status), sighting.first, sighting.last}));
      TRY(database.run("UPDATE owners SET modules = modules + 1 WHERE id = ?", {ids.owner}));
    }
    if (ids.process == 0 || !sighting.is_remembered) continue;
    TRY(database.run(
        "INSERT OR REPLACE INTO process_modules VALUES(?, ?, ?, ?, ?, ?)",
        {ids.process, digest, source, module.facts.origin ? name_of(*module.facts.origin) : "",
         module.api, sighting.status == ModuleStatus::kRevoked}));
    if (TRY(database.number("SELECT 1 FROM module_records WHERE digest = ?", {digest})) == 0)
      TRY(database.run("INSERT INTO module_records VALUES(?, ?)", {digest, encode_record(module)}));
  }
  for (const auto& incomplete : news.incomplete) {
    TRY(database.run("UPDATE processes SET is_whole = 0 WHERE id = ?",
                     {TRY(add_loader(database, *incomplete)).process}));
  }
  return add_to_counter(database, "dropped_loads", news.dropped);
}

Result<std::vector<std::string>> InventoryWriter::forget_ended(Database& database) {
  std::vector<uint64_t> ended;
  std::vector<std::string> of_this_boot;
  TRY(database.for_each("SELECT id, boot, pid, start_ticks, facts FROM processes", {},
                        [&](Row row) {
                          const uint64_t id = row.number();
                          const bool is_same_boot = row.text() == boot_;
                          const auto pid = static_cast<pid_t>(row.number());
                          if (is_same_boot && is_running(pid, row.number())) return;
                          ended.push_back(id);
                          if (is_same_boot) of_this_boot.push_back(row.text());
                        }));
  for (const uint64_t id : ended) TRY(database.run("DELETE FROM processes WHERE id = ?", {id}));
  if (!ended.empty()) {
    TRY(database.run(
        "DELETE FROM module_records WHERE digest NOT IN (SELECT digest FROM process_modules)"));
  }
  return of_this_boot;
}

Status InventoryWriter::keep_within_limits(Database& database) {
  TRY(database.run(
      "DELETE FROM owners WHERE last_seen < ? AND id NOT IN (SELECT owner FROM processes)",
      {now() - limits_.retention}));
  // An eighth more goes than must, so that a flood does not lead to this at every write.
  const uint64_t kept = limits_.rows_of_owner - limits_.rows_of_owner / 8;
  std::vector<uint64_t> crowded;
  TRY(database.for_each("SELECT id FROM owners WHERE modules > ?", {limits_.rows_of_owner},
                        [&](Row row) { crowded.push_back(row.number()); }));
  for (const uint64_t owner : crowded) {
    TRY(database.run(
        "DELETE FROM loads WHERE owner = ?1 AND digest IN "
        "(SELECT digest FROM loads WHERE owner = ?1 ORDER BY last_seen DESC LIMIT -1 OFFSET ?2)",
        {owner, kept}));
    TRY(database.run(
        "UPDATE owners SET forgotten = forgotten + modules - ?1, modules = ?1 WHERE id = ?2",
        {kept, owner}));
  }
  while (TRY(database.number("SELECT sum(modules) FROM owners")) > limits_.rows) {
    TRY(
        database.run("DELETE FROM owners WHERE id = (SELECT id FROM owners "
                     "ORDER BY id IN (SELECT owner FROM processes), last_seen, id LIMIT 1)"));
    TRY(add_to_counter(database, "dropped_owners", 1));
  }
  // Finding the unused ones reads every row, so it waits until there are many.
  if (TRY(database.number("SELECT count(*) FROM sources")) < next_sweep_at_) return Ok{};
  TRY(
      database.run("DELETE FROM sources WHERE id NOT IN "
                   "(SELECT source FROM loads UNION SELECT source FROM process_modules)"));
  next_sweep_at_ = TRY(database.number("SELECT count(*) FROM sources")) + limits_.rows_of_owner;
  return Ok{};
}

}  // namespace cuwarden
