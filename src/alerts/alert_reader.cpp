#include "alerts/alert_reader.h"

#include <unistd.h>

#include "alerts/alert_row.h"
#include "alerts/facts.h"
#include "base/text.h"

namespace cuwarden {
namespace {

Result<SeenModule> module_of(Row row) {
  SeenModule seen = TRY(decode_module(row.text()));
  seen.module.digest = parse_digest(row.text());
  seen.count = row.number();
  seen.module.path = row.text();
  seen.baseline = parse_digest(row.text());
  seen.process_key = row.text();
  return seen;
}

}  // namespace

Result<AlertReader> AlertReader::open(const std::string& folder, bool is_default) {
  AlertReader reader;
  reader.is_default_ = is_default;
  reader.folder_ = folder;
  reader.state_ = TRY(StateFolder::open(folder));
  return reader;
}

Addressing AlertReader::addressing() const {
  return {.flags = is_default_ || folder_.empty() ? "" : " --state " + shell_word(folder_)};
}

Status AlertReader::for_each(const char* sql, Database::Values values,
                             const std::function<Status(Row)>& visit) {
  if (!state_) return Ok{};
  Status visited = Ok{};
  TRY(state_->database.for_each(sql, values, [&](Row row) {
    if (visited) visited = visit(row);
  }));
  return std::move(visited).about(folder_ + ": an alert is damaged");
}

Result<std::vector<Alert>> AlertReader::alerts_between(uint64_t first, uint64_t last) {
  std::vector<Alert> alerts;
  TRY(for_each(
      "SELECT id, workload, kind, mining, reason, path, first_seen, last_seen, count, denied, "
      "killed, unlisted, (SELECT count(*) FROM modules WHERE alert = id), "
      "(SELECT count(*) FROM processes WHERE alert = id), owner, is_low, fingerprint, "
      "acknowledged_at, acknowledged_by, note FROM alerts LEFT JOIN alert_owners ON alert = id "
      "WHERE id BETWEEN ? AND ? ORDER BY id",
      {first, last}, [&](Row row) -> Status {
        alerts.push_back(alert_of(row));
        return Ok{};
      }));
  return alerts;
}

Result<std::vector<Alert>> AlertReader::alerts() {
  return alerts_between(0, INT64_MAX);
}

Result<Alert> AlertReader::alert(uint64_t id) {
  std::vector<Alert> found = TRY(alerts_between(id, id));
  if (found.empty())
    return fail("{} has no alert {}; `cuwarden alerts --all` lists them", folder_, id);
  return std::move(found.front());
}

Result<std::vector<SeenModule>> AlertReader::modules_of(uint64_t alert, uint64_t limit) {
  std::vector<SeenModule> modules;
  TRY(
      for_each("SELECT facts, digest, count, path, baseline, process FROM modules WHERE rowid IN "
               "(SELECT rowid FROM modules WHERE alert = ? ORDER BY rowid LIMIT ?) ORDER BY rowid",
               {alert, limit}, [&](Row row) -> Status {
                 modules.push_back(TRY(module_of(row)));
                 return Ok{};
               }));
  return modules;
}

Result<std::vector<std::pair<uint64_t, SeenModule>>> AlertReader::sightings(
    const std::string& prefix) {
  std::vector<std::pair<uint64_t, SeenModule>> found;
  TRY(
      for_each("SELECT alert, facts, digest, count, path, baseline, process FROM modules "
               "WHERE digest >= ?1 AND digest < ?1 || 'g' ORDER BY alert DESC",
               {prefix}, [&](Row row) -> Status {
                 const uint64_t alert = row.number();
                 found.emplace_back(alert, TRY(module_of(row)));
                 return Ok{};
               }));
  return found;
}

Result<std::vector<SeenProcess>> AlertReader::processes_of(uint64_t alert, uint64_t limit) {
  std::vector<SeenProcess> processes;
  TRY(for_each("SELECT facts FROM processes WHERE alert = ? ORDER BY rowid LIMIT ?", {alert, limit},
               [&](Row row) -> Status {
                 processes.push_back(TRY(decode_process(row.text())));
                 return Ok{};
               }));
  return processes;
}

Result<std::optional<SeenProcess>> AlertReader::process_of(uint64_t alert,
                                                           const SeenModule& module) {
  std::optional<SeenProcess> process;
  TRY(for_each("SELECT facts FROM processes WHERE alert = ? AND key = ?",
               {alert, module.process_key}, [&](Row row) -> Status {
                 process = TRY(decode_process(row.text()));
                 return Ok{};
               }));
  return process;
}

Result<std::vector<RememberedBaseline>> AlertReader::baselines(
    std::span<const uint64_t> /*alerts*/) {
  std::vector<RememberedBaseline> baselines;
  TRY(for_each("SELECT digest, path FROM baselines ORDER BY last_seen DESC, rowid DESC", {},
               [&](Row row) -> Status {
                 const auto digest = parse_digest(row.text());
                 if (!digest) return fail("a baseline has no digest");
                 std::string copy = state_->baselines.path_of(*digest);
                 if (access(copy.c_str(), F_OK) != 0) copy.clear();
                 baselines.push_back({*digest, row.text(), std::move(copy)});
                 return Ok{};
               }));
  return baselines;
}

Result<uint64_t> AlertReader::dropped() {
  if (!state_) return uint64_t{0};
  return state_->database.number("SELECT value FROM counters WHERE name = 'dropped'");
}

Result<std::vector<std::string>> AlertReader::warnings() {
  const uint64_t count = TRY(dropped());
  if (count == 0) return std::vector<std::string>();
  return std::vector{fmt::format("the store was full, and has dropped {}; see --max-alerts",
                                 counted(count, "open alert"))};
}

std::string AlertReader::evidence_path(const Digest& digest) {
  const std::string path = state_ ? state_->evidence.path_of(digest) : "";
  return access(path.c_str(), F_OK) == 0 ? path : "";
}

Result<std::string> AlertReader::evidence(const Digest& digest) {
  if (!state_ || evidence_path(digest).empty()) return fail("its bytes were not kept");
  return state_->evidence.read(digest);
}

Status AlertReader::acknowledge(const std::vector<uint64_t>& ids,
                                const std::optional<Acknowledgement>& what) {
  if (!state_) return fail("{} has no alerts", folder_);
  const Acknowledgement written = what.value_or(Acknowledgement{});
  return state_->write([&]() -> Status {
    for (const uint64_t id : ids) {
      TRY(alert(id));
      TRY(state_->database.run(
          "UPDATE alerts SET acknowledged_at = ?, acknowledged_by = ?, note = ? WHERE id = ?",
          {written.time, written.by, written.note, id}));
    }
    return Ok{};
  });
}

Result<std::optional<AlertReader::WholeAlert>> AlertReader::whole_alert(uint64_t id) {
  std::optional<WholeAlert> whole;
  if (!state_) return whole;
  TRY(state_->database.snapshot([&]() -> Status {
    std::vector<Alert> found = TRY(alerts_between(id, id));
    if (found.empty()) return Ok{};
    WholeAlert& read =
        whole.emplace(WholeAlert{std::move(found.front()), TRY(modules_of(id, kMaxListedModules))});
    return for_each("SELECT key, facts FROM processes WHERE alert = ? ORDER BY rowid", {id},
                    [&](Row row) -> Status {
                      std::string key = row.text();
                      read.processes.emplace_back(std::move(key), TRY(decode_process(row.text())));
                      return Ok{};
                    });
  }));
  return whole;
}

Result<std::vector<AlertReader::Version>> AlertReader::versions() {
  std::vector<Version> all;
  TRY(for_each(
      "SELECT id, first_seen, last_seen, count, is_low FROM alerts "
      "LEFT JOIN alert_owners ON alert = id ORDER BY id",
      {}, [&](Row row) -> Status {
        all.push_back({row.number(), row.time(), row.time(), row.number(), row.number() != 0});
        return Ok{};
      }));
  return all;
}

}  // namespace cuwarden
