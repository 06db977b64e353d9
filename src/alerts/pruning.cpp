#include "alerts/pruning.h"

namespace cuwarden {
namespace {

// Evidence passes to another alert that has the same module, or goes with its own.
Status settle_evidence(StateFolder& state) {
  TRY(state.database.run(
      "UPDATE evidence SET alert = (SELECT min(alert) FROM modules WHERE digest = evidence.digest) "
      "WHERE alert NOT IN (SELECT id FROM alerts)"));
  for (const std::string& text :
       TRY(state.database.texts("DELETE FROM evidence WHERE alert IS NULL RETURNING digest"))) {
    if (const auto digest = parse_digest(text)) state.evidence.remove(*digest);
  }
  return Ok{};
}

}  // namespace

Status remove_expired(StateFolder& state, const StoreLimits& limits) {
  Database& database = state.database;
  const Time oldest = now() - limits.retention;
  TRY(database.run("DELETE FROM alerts WHERE last_seen < ?", {oldest}));
  TRY(settle_evidence(state));
  // A day's grace, as a job that still runs with a replaced baseline may yet raise an alert.
  TRY(database.run(
      "DELETE FROM baselines AS old WHERE digest NOT IN (SELECT baseline FROM modules) AND "
      "last_seen < ?1 AND (last_seen < ?2 OR EXISTS "
      "(SELECT 1 FROM baselines WHERE path = old.path AND last_seen > old.last_seen))",
      {now() - std::chrono::days(1), oldest}));
  state.evidence.remove_all_but(TRY(database.texts("SELECT digest FROM evidence")));
  state.baselines.remove_all_but(TRY(database.texts("SELECT digest FROM baselines")));
  return Ok{};
}

Status make_room_for_alert(StateFolder& state, const StoreLimits& limits) {
  Database& database = state.database;
  uint64_t count = TRY(database.number("SELECT count(*) FROM alerts"));
  if (count < limits.max_alerts) return Ok{};
  // A workload that holds most of the store gives way first. Otherwise the least severe alert does.
  // Undeclared jobs are no workload, and their number says nothing against a miner among them.
  for (; count != 0 && count >= limits.max_alerts; --count) {
    const uint64_t was_open = TRY(database.number(
        "DELETE FROM alerts WHERE id = (SELECT id FROM alerts ORDER BY acknowledged_at = 0, "
        "id NOT IN (SELECT alert FROM alert_owners WHERE is_low), "
        "count(*) OVER (PARTITION BY workload) <= ?1 OR (mining AND workload = ''), "
        "mining, kind IN ('modified', 'revoked'), "
        "count(*) OVER (PARTITION BY workload) DESC, "
        "count(*) OVER (PARTITION BY family) DESC, last_seen, id LIMIT 1) "
        "RETURNING acknowledged_at = 0",
        {(limits.max_alerts + 1) / 2}));
    TRY(database.run(
        "INSERT INTO counters VALUES('dropped', ?1) ON CONFLICT DO UPDATE SET value = value + ?1",
        {was_open}));
  }
  return settle_evidence(state);
}

Result<uint64_t> give_up_evidence(StateFolder& state, uint64_t needed) {
  std::vector<std::string> given_up;
  uint64_t freed = 0;
  TRY(state.database.for_each(
      "SELECT digest, size FROM (SELECT digest, size, "
      "row_number() OVER (PARTITION BY alert ORDER BY rowid) AS place, "
      "EXISTS (SELECT 1 FROM modules JOIN alerts ON id = modules.alert "
      "WHERE digest = evidence.digest AND acknowledged_at = 0) AS is_open FROM evidence) "
      "WHERE place > 1 OR NOT is_open ORDER BY is_open, place DESC",
      {}, [&](Row row) {
        if (freed >= needed) return;
        given_up.push_back(row.text());
        freed += row.number();
      }));
  if (freed < needed) return uint64_t{0};
  for (const std::string& text : given_up) {
    TRY(state.database.run("DELETE FROM evidence WHERE digest = ?", {text}));
    if (const auto digest = parse_digest(text)) state.evidence.remove(*digest);
  }
  return freed;
}

Status keep_baseline(StateFolder& state, const StoreLimits& limits, const std::string& path,
                     const BaselineFile& baseline) {
  Database& database = state.database;
  const Digest& digest = baseline.digest();
  const std::string text = digest_text(digest);
  TRY(database.run(
      "INSERT INTO baselines VALUES(?, ?, 0, ?3) ON CONFLICT DO UPDATE SET last_seen = ?3",
      {text, path, now()}));
  if (TRY(database.number("SELECT max(size) FROM baselines WHERE digest = ?", {text})) != 0 ||
      baseline.size() > limits.baseline_bytes) {
    return Ok{};
  }
  while (
      TRY(database.number("SELECT sum(size) FROM (SELECT DISTINCT digest, size FROM baselines)")) +
          baseline.size() >
      limits.baseline_bytes) {
    const auto oldest =
        TRY(database.texts("SELECT digest FROM baselines WHERE size > 0 AND digest NOT IN (SELECT "
                           "baseline FROM modules) "
                           "ORDER BY last_seen LIMIT 1"));
    if (oldest.empty()) return Ok{};
    TRY(database.run("UPDATE baselines SET size = 0 WHERE digest = ?", {oldest.front()}));
    if (const auto old = parse_digest(oldest.front())) state.baselines.remove(*old);
  }
  const auto bytes = baseline.read_bytes();
  if (!bytes || !state.baselines.put(digest, *bytes->all)) return Ok{};
  return database.run("UPDATE baselines SET size = ? WHERE digest = ?", {baseline.size(), text});
}

}  // namespace cuwarden
