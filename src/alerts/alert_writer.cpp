#include "alerts/alert_writer.h"

#include "alerts/facts.h"
#include "alerts/pruning.h"
#include "base/text.h"
#include "model/owner.h"

namespace cuwarden {
namespace {

// Past this, a program that starts again and again with new code adds to its latest alert.
constexpr uint64_t kMaxNewAlertsAnHour = 32;
constexpr uint64_t kListedWhenCrowded = 4;
constexpr uint64_t kEvidenceShares = 4;
constexpr uint64_t kBlockSize = 4096;
constexpr size_t kMaxReasonSize = 1000;

std::string text_of(const std::optional<Digest>& digest) {
  return digest ? digest_text(*digest) : "";
}

}  // namespace

Result<uint64_t> AlertWriter::find_alert_with_module(const Finding& finding) {
  uint64_t found = 0;
  TRY(database_.for_each(
      "SELECT id, owner IS NULL, (SELECT facts FROM processes WHERE processes.alert = id) "
      "FROM modules JOIN alerts ON id = modules.alert LEFT JOIN alert_owners ON id = "
      "alert_owners.alert "
      "WHERE digest = ? AND workload = ? AND kind = ? AND mining = ? AND is_low IS NOT 1 "
      "AND (owner IS NULL OR owner = ?) ORDER BY id",
      {text_of(finding.digest), finding.workload, finding.kind, finding.has_mining_traits,
       finding.owner},
      [&](Row row) {
        const uint64_t alert = row.number();
        const bool is_old = row.number() != 0;
        const auto first = is_old ? decode_process(row.text()) : Error{};
        if (!is_old || (first && owner_of(first->process).text() == finding.owner_in_old_alerts))
          found = alert;
      }));
  return found;
}

Result<uint64_t> AlertWriter::find_alert(const Finding& finding) {
  if (finding.fault_key.empty()) {
    if (const uint64_t alert = TRY(find_alert_with_module(finding)); alert != 0) return alert;
  }
  for (const std::string* key : {&finding.fault_key, &finding.source_key}) {
    const uint64_t alert =
        TRY(database_.number("SELECT alert FROM alert_keys WHERE key = ?", {*key}));
    if (alert != 0) return alert;
  }
  return database_.number(
      "SELECT max(id) FROM alerts WHERE family = ? AND first_seen > ? "
      "GROUP BY family HAVING count(*) >= ?",
      {finding.family_key, now() - std::chrono::hours(1), kMaxNewAlertsAnHour});
}

Result<uint64_t> AlertWriter::alert_for(const Finding& finding) {
  uint64_t alert = TRY(find_alert(finding));
  if (alert == 0) {
    TRY(make_room_for_alert(state_, limits_));
    alert = TRY(database_.number(
        "INSERT INTO alerts(workload, kind, mining, family, reason, path, first_seen, last_seen) "
        "VALUES(?, ?, ?, ?, ?, ?, ?7, ?7) RETURNING id",
        {finding.workload, finding.kind, finding.has_mining_traits, finding.family_key,
         shorten(finding.reason, kMaxReasonSize), finding.path, now()}));
    TRY(database_.run("INSERT OR REPLACE INTO alert_owners VALUES(?, ?, ?, ?)",
                      {alert, finding.owner, finding.is_low, finding.fingerprint}));
  }
  for (const std::string* key : {&finding.fault_key, &finding.source_key}) {
    if (!key->empty())
      TRY(database_.run("INSERT OR IGNORE INTO alert_keys VALUES(?, ?)", {*key, alert}));
  }
  TRY(database_.run(
      "DELETE FROM alert_keys WHERE rowid IN "
      "(SELECT rowid FROM alert_keys WHERE alert = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
      {alert, kMaxListedProcesses}));
  return alert;
}

Result<bool> AlertWriter::add(uint64_t alert, const Batch& batch) {
  if (TRY(database_.number("SELECT id FROM alerts WHERE id = ?", {alert})) == 0) return false;
  const uint64_t pages =
      TRY(database_.number("PRAGMA page_count")) - TRY(database_.number("PRAGMA freelist_count"));
  const bool is_crowded = pages * TRY(database_.number("PRAGMA page_size")) > limits_.table_bytes;
  const bool is_low =
      TRY(database_.number("SELECT is_low FROM alert_owners WHERE alert = ?", {alert})) != 0;
  const auto limit = [&](uint64_t usual) {
    return is_crowded ? kListedWhenCrowded : is_low ? kMaxListedWhenLow : usual;
  };
  uint64_t listed =
      TRY(database_.number("SELECT count(*) FROM processes WHERE alert = ?", {alert}));
  for (const auto& [key, facts] : batch.processes) {
    if (listed >= limit(kMaxListedProcesses)) break;
    listed += TRY(database_.number("INSERT OR IGNORE INTO processes VALUES(?, ?, ?) RETURNING 1",
                                   {alert, key, facts}));
  }
  uint64_t unlisted = batch.unlisted;
  TRY(add_modules(alert, batch, limit(kMaxListedModules), unlisted));
  // What happens after an acknowledgement has not been acknowledged.
  TRY(database_.run(
      "UPDATE alerts SET count = count + ?, denied = denied + ?, killed = killed + ?, "
      "unlisted = unlisted + ?, last_seen = max(last_seen, ?), acknowledged_at = 0 WHERE id = ?",
      {batch.count, batch.denied, batch.killed, unlisted, batch.last_seen, alert}));
  return true;
}

Status AlertWriter::add_modules(uint64_t alert, const Batch& batch, uint64_t limit,
                                uint64_t& unlisted) {
  std::vector<const Batch::Module*> in_order(batch.modules.size());
  for (const auto& [digest, module] : batch.modules) in_order.at(module.order) = &module;
  uint64_t listed = TRY(database_.number("SELECT count(*) FROM modules WHERE alert = ?", {alert}));
  for (const Batch::Module* module : in_order) {
    const SeenModule& seen = module->seen;
    const std::string digest = text_of(seen.module.digest);
    if (TRY(database_.number("SELECT 1 FROM modules WHERE alert = ? AND digest = ?",
                             {alert, digest})) != 0) {
      TRY(database_.run("UPDATE modules SET count = count + ? WHERE alert = ? AND digest = ?",
                        {seen.count, alert, digest}));
    } else if (listed++ < limit) {
      TRY(database_.run("INSERT INTO modules VALUES(?, ?, ?, ?, ?, ?, ?)",
                        {alert, digest, seen.count, seen.module.path, text_of(seen.baseline),
                         seen.process_key, encode_module(seen)}));
    } else {
      unlisted += seen.count;
      continue;
    }
    if (module->bytes && seen.module.digest)
      TRY(keep_evidence(alert, *seen.module.digest, *module->bytes));
  }
  return Ok{};
}

Result<uint64_t> AlertWriter::evidence_of(uint64_t alert) {
  if (!evidence_by_alert_.contains(alert)) {
    evidence_by_alert_[alert] =
        TRY(database_.number("SELECT sum(size) FROM evidence WHERE alert = ?", {alert}));
  }
  return evidence_by_alert_[alert];
}

Result<bool> AlertWriter::has_enough_evidence(uint64_t alert) {
  return TRY(evidence_of(alert)) + kBlockSize > limits_.evidence_bytes / kEvidenceShares ||
         TRY(database_.number("SELECT unlisted FROM alerts WHERE id = ?", {alert})) != 0;
}

Status AlertWriter::keep_evidence(uint64_t alert, const Digest& digest, Bytes bytes) {
  const std::string text = digest_text(digest);
  const uint64_t size = (bytes.size() / kBlockSize + 1) * kBlockSize;
  const uint64_t held = TRY(evidence_of(alert));
  if (size > limits_.evidence_bytes ||
      (held != 0 && held + size > limits_.evidence_bytes / kEvidenceShares) ||
      TRY(database_.number("SELECT 1 FROM modules WHERE alert = ? AND digest = ? AND "
                           "digest NOT IN (SELECT digest FROM evidence)",
                           {alert, text})) == 0) {
    return Ok{};
  }
  uint64_t total =
      all_evidence_ ? *all_evidence_ : TRY(database_.number("SELECT sum(size) FROM evidence"));
  // Only an alert's first module may take the place of others, so a flood displaces nothing.
  if (held == 0 && total + size > limits_.evidence_bytes) {
    total -= TRY(give_up_evidence(state_, total + size - limits_.evidence_bytes));
    evidence_by_alert_.clear();
  }
  all_evidence_ = total;
  // An alert without its evidence is better than none.
  if (total + size > limits_.evidence_bytes || !state_.evidence.put(digest, bytes)) return Ok{};
  all_evidence_ = total + size;
  evidence_by_alert_[alert] = held + size;
  return database_.run("INSERT INTO evidence VALUES(?, ?, ?)", {text, alert, size});
}

}  // namespace cuwarden
