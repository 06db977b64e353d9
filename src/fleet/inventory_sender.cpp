#include "fleet/inventory_sender.h"

#include <set>

#include "base/json_reader.h"
#include "base/text.h"
#include "fleet/job_days.h"
#include "inventory/inventory_reader.h"

namespace cuwarden {
namespace {

// A fraction of a second for the database, and about 2 MB.
constexpr size_t kLoadsInBatch = 20'000;
constexpr size_t kOwnersInBatch = 500;

struct LoadRow {
  uint64_t owner = 0;  // Its place in the batch, from 1.
  Digest digest{};
  uint64_t source = 0;
  ModuleStatus status = ModuleStatus::kUnlisted;
  Time first_seen;
  Time last_seen;
};

using SourceTexts = std::array<std::string, 4>;
constexpr std::array<std::string_view, 4> kSourceFields = {"path", "provenance", "package",
                                                           "version"};

// The node's own numbers are used again, and start anew after damage.
uint64_t id_of(const SourceTexts& source) {
  return abbreviate(digest_of_parts({source[0], source[1], source[2], source[3]})) >> 1;
}

uint64_t part_of(const LoadRow& load) {
  return abbreviate(Sha256()
                        .add(bytes_of(load.digest))
                        .add(bytes_of(load.source))
                        .add(name_of(load.status))
                        .add(bytes_of(load.first_seen))
                        .add(bytes_of(load.last_seen))
                        .digest());
}

Owner owner_of(Row& row) {
  return {row.text(), row.text(), row.text(), row.text(), row.text()};
}

}  // namespace

struct InventorySender::Batch {
  struct Entry {
    DueOwner due;
    std::vector<SlurmJob> steps;
    SentParts<std::string>::Parts parts;
    Time oldest_load = now();
  };
  std::vector<Entry> owners;
  std::map<std::pair<uint64_t, uint64_t>, SourceTexts> sources;  // By owner and id.
  std::vector<LoadRow> loads;
  JobDays days;
};

Result<InventorySender> InventorySender::start(Uplink& uplink, std::string state) {
  InventorySender sender(uplink, std::move(state));
  TRY(uplink.postgres().for_each("SELECT * FROM cuwarden.node_owner_stamps($1, $2)",
                                 {Blob{uplink.key()}, uplink.name()}, [&](PgRow row) {
                                   std::string& stamp = sender.stamps_[row.text()];
                                   stamp = row.text();
                                 }));
  return sender;
}

// The agent takes a process out within seconds of its end. The sender may not see it in /proc.
Result<InventorySender::Running> InventorySender::read_running(Database& database) {
  Running running;
  TRY(
      database.for_each("SELECT image, container, pod, job, user, pid FROM processes JOIN owners "
                        "ON owners.id = owner "
                        "WHERE boot = ? ORDER BY pid",
                        {boot_id()}, [&](Row row) {
                          std::vector<uint64_t>& pids = running[key_of_owner(owner_of(row).text())];
                          pids.push_back(row.number());
                        }));
  return running;
}

Status InventorySender::look() {
  if (!due_.empty()) return Ok{};
  parts_.forget_quiet();
  // Opened each time, as the agent may have put a new one in the place of a damaged one.
  database_ = TRY(open_inventory(state_));
  if (!database_) return Ok{};
  losses_ = join(TRY(losses_of(*database_)), "; ");
  Running running = TRY(read_running(*database_));
  // The agent sets `last_seen` whenever it writes anything of an owner.
  TRY(database_->for_each(
      "SELECT id, image, container, pod, job, user, workload, last_seen, forgotten FROM owners "
      "ORDER BY last_seen DESC",
      {}, [&](Row row) {
        DueOwner due{row.number(), owner_of(row), row.text(), row.time(), row.number()};
        due.key = key_of_owner(due.owner.text());
        due.stamp = fmt::format("{} {}", due.id, due.last_seen.time_since_epoch().count());
        if (!running.contains(due.key)) due.since = uplink_->pruned_before();
        if (due.last_seen < due.since) return;
        const auto sent = stamps_.find(due.key);
        if (sent == stamps_.end() || sent->second != due.stamp) due_.push_back(std::move(due));
      }));
  if (running == running_) return Ok{};
  JsonLine line;
  line.objects("running", running, [&](const auto& owner) {
    line.field("owner_key", owner.first).values("pids", owner.second);
  });
  TRY(uplink_->write("node_set_running", line));
  running_ = std::move(running);
  return Ok{};
}

Status InventorySender::add_to(Batch& batch, Database& database, DueOwner owner) {
  Batch::Entry& entry = batch.owners.emplace_back(Batch::Entry{std::move(owner)});
  const DueOwner& due = entry.due;
  const uint64_t place = batch.owners.size();
  std::map<uint64_t, std::pair<uint64_t, SourceTexts>> sources;
  std::vector<LoadRow> loads;
  // The agent waits while this reads, so the rest of the work comes after it.
  TRY(database.snapshot([&]() -> Status {
    entry.steps = TRY(slurm_steps_of(database, due.id));
    TRY(
        database.for_each("SELECT id, path, provenance, package, version FROM sources "
                          "WHERE id IN (SELECT source FROM loads WHERE owner = ?)",
                          {due.id}, [&](Row row) {
                            auto& [id, texts] = sources[row.number()];
                            texts = {row.text(), row.text(), row.text(), row.text()};
                            id = id_of(texts);
                          }));
    return database.for_each(
        "SELECT digest, source, status, first_seen, last_seen FROM loads WHERE owner = ?", {due.id},
        [&](Row row) {
          Digest digest{};
          if (!from_hex(row.text(), digest.data(), digest.size())) return;
          loads.push_back({place, digest, row.number(), parse_module_status(row.text()), row.time(),
                           row.time()});
        });
  }));
  for (LoadRow& load : loads) {
    const auto& [id, texts] = sources[load.source];
    load.source = id;
    if (load.last_seen < due.since) continue;
    entry.oldest_load = std::min(entry.oldest_load, load.last_seen);
    if (!parts_.lacks(due.key, part_of(load), entry.parts)) continue;
    batch.sources.try_emplace({place, id}, texts);
    batch.loads.push_back(load);
    // Its alerts tell of a job whose declared workload has no baseline.
    const bool is_checked = !due.workload.empty() || load.status == ModuleStatus::kStock;
    for (const Time time : {load.first_seen, load.last_seen})
      batch.days.note(due.key, time, is_checked ? Coverage::kChecked : Coverage::kUndeclared);
  }
  return Ok{};
}

Result<bool> InventorySender::send_some() {
  if (due_.empty() || !database_) return false;
  Batch batch;
  std::set<std::string> keys;
  while (!due_.empty() && batch.loads.size() < kLoadsInBatch &&
         batch.owners.size() < kOwnersInBatch && keys.insert(due_.front().key).second) {
    DueOwner owner = std::move(due_.front());
    due_.pop_front();
    TRY(add_to(batch, *database_, std::move(owner)));
  }
  JsonLine line;
  line.objects("owners", batch.owners, [&](const Batch::Entry& entry) {
    const DueOwner& due = entry.due;
    const Owner& owner = due.owner;
    line.field("key", due.key).field("name", owner.text()).field("image", owner.image);
    line.field("container", owner.container).field("pod", owner.pod).field("job", owner.job);
    line.field("user", owner.user).field("workload", due.workload);
    line.field("slurm", encode_steps(entry.steps)).field("forgotten", due.forgotten);
    line.field("last_seen", time_text(due.last_seen)).field("stamp", due.stamp);
    line.field("oldest_load", time_text(entry.oldest_load));
  });
  line.objects("sources", batch.sources, [&](const auto& source) {
    line.field("owner", source.first.first).field("id", source.first.second);
    for (size_t i = 0; i < kSourceFields.size(); ++i)
      line.field(kSourceFields.at(i), source.second.at(i));
  });
  batch.days.write(line);
  const std::vector<LoadRow>& loads = batch.loads;
  TRY(uplink_->write(
      "node_add_inventory", line,
      {PgValue::array(loads, &LoadRow::owner), PgValue::array(loads, &LoadRow::digest),
       PgValue::array(loads, &LoadRow::source),
       PgValue::array(loads, [](const LoadRow& load) { return name_of(load.status); }),
       PgValue::array(loads, &LoadRow::first_seen), PgValue::array(loads, &LoadRow::last_seen)}));
  for (Batch::Entry& entry : batch.owners) {
    stamps_[entry.due.key] = entry.due.stamp;
    parts_.keep(entry.due.key, std::move(entry.parts));
  }
  return true;
}

std::string encode_steps(const std::vector<SlurmJob>& steps) {
  if (steps.empty()) return "";
  JsonLine line;
  line.objects("steps", steps, [&](const SlurmJob& step) {
    line.field("job", step.job).field("step", step.step).field("user", step.user);
    line.field("account", step.account).field("partition", step.partition);
  });
  return line.finish();
}

std::vector<SlurmJob> decode_steps(std::string_view text) {
  std::vector<SlurmJob> steps;
  if (text.empty()) return steps;
  JsonDocument document;
  const auto object = document.parse(text);
  if (!object) return steps;
  for (const JsonObject& step : object->objects("steps")) {
    const auto field = [&](std::string_view name) { return std::string(step.text(name)); };
    steps.push_back(
        {field("job"), field("step"), field("user"), field("account"), field("partition")});
  }
  return steps;
}

}  // namespace cuwarden
