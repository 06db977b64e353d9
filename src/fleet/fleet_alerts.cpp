#include "fleet/fleet_alerts.h"

#include "alerts/alert_row.h"
#include "alerts/facts.h"
#include "base/text.h"
#include "fleet/digest_range.h"
#include "fleet/evidence_cache.h"
#include "fleet/nodes.h"
#include "fleet/schema.h"

namespace cuwarden {
namespace {

// Each may be a download of 10 MB or more.
constexpr uint64_t kMaxBaselines = 64;

// Only open alerts are sorted by their newest code.
constexpr std::string_view kSelectAlerts = R"(
  SELECT id, workload, kind, has_mining_traits, reason, path, first_seen, last_seen, count, denied,
    killed, unlisted, module_count, process_count, owner, is_low, fingerprint,
    acknowledged_at, acknowledged_by, note, acknowledged_login, host_count,
    ARRAY(SELECT name FROM cuwarden.alert_hosts WHERE alert = id ORDER BY name LIMIT 16),
    CASE WHEN acknowledged_at IS NULL THEN (
      SELECT max((SELECT first_seen FROM cuwarden.modules m WHERE m.digest = own.digest))
      FROM cuwarden.alert_modules own WHERE alert = id) END
  FROM cuwarden.alerts)";
constexpr std::string_view kModuleColumns = "alert, facts, digest, count, path, baseline, process";

Alert fleet_alert_of(PgRow row) {
  Alert alert = alert_of(row);
  if (std::string login = row.text(); alert.acknowledged)
    alert.acknowledged->login = std::move(login);
  alert.host_count = row.number();
  alert.hosts = row.texts();
  alert.newest_code = row.optional_time();
  // Together the nodes can list more than is read of one alert.
  alert.unlisted += alert.module_count - std::min(alert.module_count, kMaxListedModules);
  return alert;
}

// What one node has sent must not keep the rest of the fleet from being read.
SeenModule module_of(PgRow& row) {
  auto decoded = decode_module(row.view());
  SeenModule seen =
      decoded ? std::move(*decoded) : SeenModule{.reason = "its node's record is damaged"};
  seen.module.digest = row.digest();
  seen.count = row.number();
  seen.module.path = row.text();
  seen.baseline = row.digest();
  seen.process_key = row.text();
  return seen;
}

SeenProcess seen_process(Bytes facts) {
  auto decoded = decode_process(facts);
  return decoded ? std::move(*decoded) : SeenProcess{.host = "a node whose record is damaged"};
}

// The first few of each of some alerts.
template <class Item>
struct Lists {
  uint64_t limit = 0;
  std::map<uint64_t, std::vector<Item>> by_alert;

  bool has(uint64_t alert, uint64_t wanted) const {
    return wanted == limit && by_alert.contains(alert);
  }
  void start(const std::vector<uint64_t>& alerts, uint64_t wanted) {
    *this = {wanted};
    for (const uint64_t alert : alerts) by_alert[alert];
  }
};

class FleetAlerts final : public AlertSource {
 public:
  FleetAlerts(Postgres postgres, std::string flags)
      : postgres_(std::move(postgres)), flags_(std::move(flags)) {}

  std::string place() const override { return postgres_.place(); }
  Addressing addressing() const override { return {true, flags_}; }
  bool exists() const override { return true; }

  Result<std::vector<Alert>> alerts() override {
    std::vector<Alert> all;
    TRY(postgres_.for_each_of_many(fmt::format("{} ORDER BY id", kSelectAlerts), {},
                                   [&](PgRow row) { all.push_back(fleet_alert_of(row)); }));
    return all;
  }

  Result<std::vector<Alert>> alerts_on(const std::string& node) override {
    std::vector<Alert> found;
    // A node also sends the findings of other hosts that share its folder.
    TRY(postgres_.for_each(
        fmt::format(R"({} WHERE id IN (SELECT alert FROM cuwarden.alert_hosts WHERE name = $1 UNION
            SELECT alert FROM cuwarden.node_alerts JOIN cuwarden.nodes n ON n.id = node WHERE name = $1)
          ORDER BY id)",
                    kSelectAlerts),
        {node}, [&](PgRow row) { found.push_back(fleet_alert_of(row)); }));
    // A slip of the hand must not read as "no alerts".
    if (found.empty() &&
        TRY(postgres_.number("SELECT 1 FROM cuwarden.nodes WHERE name = $1", {node})) == 0)
      return no_such_node(postgres_, node);
    return found;
  }

  Result<Alert> alert(uint64_t id) override {
    std::optional<Alert> found;
    TRY(postgres_.for_each(fmt::format("{} WHERE id = $1", kSelectAlerts), {id},
                           [&](PgRow row) { found = fleet_alert_of(row); }));
    if (!found) return no_such_alert(id);
    return std::move(*found);
  }

  Result<std::vector<SeenModule>> modules_of(uint64_t alert, uint64_t limit) override {
    if (!modules_.has(alert, limit)) TRY(read_modules({alert}, limit));
    return modules_.by_alert.at(alert);
  }

  Result<std::vector<SeenProcess>> processes_of(uint64_t alert, uint64_t limit) override {
    if (!processes_.has(alert, limit)) TRY(read_processes({alert}, limit));
    return processes_.by_alert.at(alert);
  }

  Status read_ahead(std::span<const Alert> alerts, uint64_t module_limit,
                    uint64_t process_limit) override {
    std::vector<uint64_t> ids(alerts.size());
    std::ranges::transform(alerts, ids.begin(), &Alert::id);
    TRY(read_modules(ids, module_limit));
    return process_limit == 0 ? Ok{} : read_processes(ids, process_limit);
  }

  Result<std::optional<SeenProcess>> process_of(uint64_t alert, const SeenModule& module) override {
    std::optional<SeenProcess> process;
    TRY(postgres_.for_each(
        "SELECT facts FROM cuwarden.alert_processes WHERE alert = $1 AND key = $2",
        {alert, module.process_key}, [&](PgRow row) { process = seen_process(row.view()); }));
    return process;
  }

  Result<std::vector<std::pair<uint64_t, SeenModule>>> sightings(
      const std::string& prefix) override {
    const auto [first, last] =
        digests_that_start(std::string_view(prefix).substr(kSha256Scheme.size() + 1));
    std::vector<std::pair<uint64_t, SeenModule>> found;
    TRY(postgres_.for_each(
        fmt::format("SELECT {} FROM cuwarden.alert_modules WHERE digest BETWEEN $1 AND $2 "
                    "ORDER BY alert DESC",
                    kModuleColumns),
        {first, last}, [&](PgRow row) {
          const uint64_t alert = row.number();
          found.emplace_back(alert, module_of(row));
        }));
    return found;
  }

  // `run` keeps no inventory, so the alerts count too.
  Result<std::optional<Rarity>> rarity_of(const Digest& module) override {
    if (const auto known = rarities_.find(module); known != rarities_.end()) return known->second;
    if (!fleet_size_) {
      fleet_size_ = TRY(postgres_.number(
          "SELECT count(DISTINCT name) FROM cuwarden.nodes WHERE retired_at IS NULL"));
    }
    std::optional<Rarity> rarity;
    TRY(postgres_.for_each(
        R"(WITH loaded AS (
             SELECT node, image FROM cuwarden.loads JOIN cuwarden.owners o ON o.id = owner
             WHERE digest = $1
           ), flagged AS (
             SELECT node FROM cuwarden.alert_modules m JOIN cuwarden.node_alerts own USING (alert)
             JOIN cuwarden.node_alert_modules n ON n.node_alert = own.id AND n.digest = $1
             WHERE m.digest = $1)
           SELECT (SELECT count(DISTINCT name COLLATE "C") FROM cuwarden.nodes
               WHERE id = ANY (ARRAY(SELECT node FROM loaded UNION SELECT node FROM flagged))),
             (SELECT count(*) FROM (SELECT DISTINCT image FROM loaded WHERE image <> '') AS images),
             first_seen
           FROM cuwarden.modules WHERE digest = $1)",
        {module}, [&](PgRow row) {
          const uint64_t hosts = row.number();
          // Some of them may be retired by now.
          rarity = {hosts, std::max(hosts, *fleet_size_), row.number(), row.time()};
        }));
    return rarities_[module] = rarity;
  }

  Result<std::vector<RememberedBaseline>> baselines(std::span<const uint64_t> alerts) override {
    std::vector<RememberedBaseline> all;
    // Those of the first alerts, which are the most urgent.
    TRY(postgres_.for_each(
        "SELECT digest, min(path) FROM unnest($1) WITH ORDINALITY AS t (alert, urgency) "
        "JOIN cuwarden.alert_baselines USING (alert) GROUP BY digest "
        "ORDER BY min(urgency), min(place) LIMIT $2",
        {PgValue::array(alerts), kMaxBaselines}, [&](PgRow row) {
          all.push_back({row.digest().value_or(Digest{}), row.text()});
        }));
    for (RememberedBaseline& baseline : all) {
      const auto copy = cache_.path_of(baseline.digest);
      if (copy) baseline.copy = *copy;
      if (!copy) baseline.fault = copy.error().message;
    }
    return all;
  }

  Result<uint64_t> dropped() override {
    return postgres_.number(
        "SELECT least(sum(dropped_alerts), 1e18)::bigint FROM cuwarden.nodes HAVING count(*) > 0");
  }

  Result<std::vector<std::string>> warnings() override {
    std::vector<std::string> all = TRY(warnings_about_nodes(postgres_));
    if (const uint64_t count = TRY(dropped()); count != 0) {
      all.push_back(fmt::format("full stores have dropped {}, which may not have been sent by then",
                                counted(count, "open alert")));
    }
    return all;
  }

  std::string evidence_path(const Digest& digest) override {
    auto path = cache_.path_of(digest);
    return path ? std::move(*path) : "";
  }

  Result<std::string> evidence(const Digest& digest) override { return cache_.bytes_of(digest); }

  Status acknowledge(const std::vector<uint64_t>& ids,
                     const std::optional<Acknowledgement>& what) override {
    const Acknowledgement written = what.value_or(Acknowledgement{});
    std::optional<uint64_t> missing;
    const Status done = postgres_.for_each(
        "SELECT id FROM cuwarden.responder_acknowledge($1, $2, $3) AS id WHERE id IS NOT NULL",
        {PgValue::array(ids), written.by, written.note},
        [&](PgRow row) { missing = row.number(); });
    if (!done) return with_role(done.error(), Role::kResponder);
    if (missing) return no_such_alert(*missing);
    return Ok{};
  }

 private:
  Error no_such_alert(uint64_t id) const {
    return fail("{} has no alert {}; `cuwarden fleet alerts --all` lists them", place(), id);
  }

  Status read_modules(const std::vector<uint64_t>& alerts, uint64_t limit) {
    modules_.start(alerts, limit);
    return postgres_.for_each(
        fmt::format(
            "SELECT {} FROM unnest($1) AS id, LATERAL (SELECT * FROM cuwarden.alert_modules "
            "WHERE alert = id ORDER BY place LIMIT $2) AS first",
            kModuleColumns),
        {PgValue::array(alerts), limit}, [&](PgRow row) {
          std::vector<SeenModule>& modules = modules_.by_alert[row.number()];
          modules.push_back(module_of(row));
        });
  }

  Status read_processes(const std::vector<uint64_t>& alerts, uint64_t limit) {
    processes_.start(alerts, limit);
    return postgres_.for_each(
        "SELECT id, facts FROM unnest($1) AS id, LATERAL (SELECT facts FROM "
        "cuwarden.alert_processes "
        "WHERE alert = id ORDER BY place LIMIT $2) AS first",
        {PgValue::array(alerts), limit}, [&](PgRow row) {
          std::vector<SeenProcess>& processes = processes_.by_alert[row.number()];
          processes.push_back(seen_process(row.view()));
        });
  }

  Postgres postgres_;
  const std::string flags_;
  EvidenceCache cache_{postgres_};
  Lists<SeenModule> modules_;
  Lists<SeenProcess> processes_;
  std::map<Digest, std::optional<Rarity>> rarities_;
  std::optional<uint64_t> fleet_size_;
};

}  // namespace

Result<std::unique_ptr<AlertSource>> open_fleet_alerts(const std::string& database) {
  std::string flags;
  if (!database.empty())
    flags = " --database " + (TRY(Postgres::is_printable(database)) ? shell_word(database) : "URL");
  return std::unique_ptr<AlertSource>(
      std::make_unique<FleetAlerts>(TRY(open_fleet_to_read(database)), std::move(flags)));
}

}  // namespace cuwarden
