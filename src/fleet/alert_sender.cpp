#include "fleet/alert_sender.h"

#include <set>

#include "alerts/facts.h"
#include "base/file.h"
#include "fleet/job_days.h"
#include "model/owner.h"
#include "platform/host_name.h"

namespace cuwarden {
namespace {

constexpr std::chrono::milliseconds kLongestRound(500);
// Besides those that an alert's modules were checked against.
constexpr size_t kMaxOtherBaselines = 16;

using WholeAlert = AlertReader::WholeAlert;

std::string hex_of(const std::optional<Digest>& digest) {
  return digest ? to_hex(bytes_of(*digest)) : "";
}

// Alerts of earlier releases have no fingerprint.
std::string likeness_of(const WholeAlert& whole) {
  if (!whole.alert.fingerprint.empty()) return whole.alert.fingerprint;
  return key_of({without_numbers(whole.alert.reason), whole.alert.path,
                 whole.modules.empty() ? "" : hex_of(whole.modules.front().module.digest)});
}

void write_totals(JsonLine& line, const WholeAlert& whole) {
  const Alert& alert = whole.alert;
  line.field("number", alert.id).field("started", alert.first_seen.time_since_epoch().count());
  line.field("likeness", likeness_of(whole)).field("fingerprint", alert.fingerprint);
  line.field("workload", alert.workload).field("kind", alert.kind).field("owner", alert.owner);
  line.flag("has_mining_traits", alert.has_mining_traits).flag("is_low", alert.is_low);
  line.field("changed", alert.last_seen.time_since_epoch().count());
  line.flag("is_blind_spot", alert.is_blind_spot() && !alert.is_low && !alert.acknowledged);
  line.field("reason", alert.reason).field("path", alert.path);
  line.field("first_seen", time_text(alert.first_seen))
      .field("last_seen", time_text(alert.last_seen));
  line.field("count", alert.count).field("denied", alert.denied).field("killed", alert.killed);
  line.field("unlisted", alert.unlisted);
  if (const auto& acknowledged = alert.acknowledged) {
    line.field("acknowledged_at", time_text(acknowledged->time));
    line.field("acknowledged_by", acknowledged->by).field("note", acknowledged->note);
  }
}

JobDays days_of(const WholeAlert& whole) {
  const Alert& alert = whole.alert;
  const Coverage coverage = alert.kind == name_of(GapKind::kUndeclared) ? Coverage::kUndeclared
                            : alert.is_unchecked()                      ? Coverage::kUnchecked
                                                                        : Coverage::kChecked;
  // An outage has the jobs of many owners.
  std::set<std::string> owners = {alert.owner};
  for (const auto& [key, seen] : whole.processes) owners.insert(owner_of(seen.process).text());
  JobDays days;
  for (const std::string& owner : owners) {
    // What is low and unchecked is the node's own software, and no job.
    if (owner.empty() || (alert.is_low && coverage == Coverage::kUnchecked)) continue;
    for (const Time time : {alert.first_seen, alert.last_seen})
      days.note(key_of_owner(owner), time, coverage);
  }
  return days;
}

// A low alert has no evidence to compare with them.
Result<std::vector<RememberedBaseline>> baselines_of(const WholeAlert& whole, AlertReader& store) {
  if (whole.alert.is_low) return std::vector<RememberedBaseline>();
  std::set<std::optional<Digest>> own;
  for (const SeenModule& seen : whole.modules) own.insert(seen.baseline);
  std::vector<RememberedBaseline> baselines = TRY(store.baselines({}));
  size_t others = 0;
  std::erase_if(baselines, [&](const RememberedBaseline& baseline) {
    return !own.contains(baseline.digest) && ++others > kMaxOtherBaselines;
  });
  return baselines;
}

}  // namespace

Result<AlertSender> AlertSender::start(Uplink& uplink, Options options) {
  AlertSender sender(uplink, std::move(options));
  TRY(uplink.postgres().for_each(
      "SELECT * FROM cuwarden.node_alert_counts($1, $2)", {Blob{uplink.key()}, uplink.name()},
      [&](PgRow row) {
        const Key key{row.number(), Time(std::chrono::milliseconds(row.number()))};
        sender.sent_[key] = {row.number(), Time(std::chrono::milliseconds(row.number()))};
      }));
  return sender;
}

Result<bool> AlertSender::send_some(bool has_agent) {
  const std::string stamp = stamp_of(options_.state + "/alerts.db");
  has_backlog_ = false;
  if (stamp == stamp_) return false;
  // A write within the same tick of the file system's clock leaves the stamp as it is, so a stamp
  // counts only once it has been seen twice.
  const bool is_settled = std::exchange(last_seen_stamp_, stamp) == stamp;
  const auto deadline = std::chrono::steady_clock::now() + kLongestRound;
  parts_.forget_quiet();
  // Opened each time, as the agent may have put a new store in the place of a damaged one.
  AlertReader store = TRY(AlertReader::open(options_.state));
  dropped_ = TRY(store.dropped());
  std::vector<AlertReader::Version> due = TRY(store.versions());
  const auto sent_of = [&](const AlertReader::Version& alert) {
    const auto known = sent_.find({alert.id, alert.first_seen});
    return known == sent_.end() ? Sent() : known->second;
  };
  std::erase_if(due, [&](const auto& alert) {
    const Sent sent = sent_of(alert);
    return (alert.count <= sent.count && alert.last_seen <= sent.last_seen) ||
           alert.last_seen < uplink_->pruned_before();
  });
  // Neither a backlog nor alerts that keep growing may hold up a new one.
  std::ranges::sort(due, std::greater(), [&](const auto& alert) {
    return std::tuple(!alert.is_low, sent_of(alert).count == 0, alert.last_seen);
  });
  bool has_sent = false;
  fault_.clear();
  for (const AlertReader::Version& alert : due) {
    has_backlog_ = has_sent && std::chrono::steady_clock::now() > deadline;
    if (has_backlog_) return true;
    const Status sent = send(store, alert.id, has_agent);
    if (!sent && needs_new_uplink(sent.error())) return sent.error();
    if (!sent) fault_ = fmt::format("alert {} cannot be sent: {}", alert.id, sent.error().message);
    has_sent = has_sent || sent;
  }
  if (is_settled && !has_sent) stamp_ = stamp;
  return has_sent;
}

Status AlertSender::send(AlertReader& store, uint64_t id, bool has_agent) {
  std::optional<WholeAlert> read = TRY(store.whole_alert(id));
  if (!read) return Ok{};
  WholeAlert& whole = *read;
  const Key key(id, whole.alert.first_seen);
  JsonLine line;
  write_totals(line.flag("has_agent", has_agent), whole);
  days_of(whole).write(line);
  line.objects("baselines", TRY(baselines_of(whole, store)),
               [&](const RememberedBaseline& baseline) {
                 line.field("digest", hex_of(baseline.digest)).field("path", baseline.path);
               });
  std::set<std::string> hosts;
  for (auto& [process_key, seen] : whole.processes) {
    // In a pod, the agent knows only the pod's name.
    if (has_agent || seen.host == host_name()) seen.host = uplink_->name();
    if (!options_.sends_command_lines) seen.process.command.clear();
    hosts.insert(seen.host);
  }
  line.values("hosts", hosts.empty() ? std::set{uplink_->name()} : hosts);

  SentParts<Key>::Parts parts;
  std::erase_if(whole.modules, [&](const SeenModule& seen) {
    const Digest part = Sha256().add(hex_of(seen.module.digest)).add(bytes_of(seen.count)).digest();
    return !parts_.lacks(key, abbreviate(part), parts);
  });
  std::erase_if(whole.processes, [&](const auto& process) {
    return !parts_.lacks(key, abbreviate(sha256(process.first)), parts);
  });
  line.objects("modules", whole.modules, [&](const SeenModule& seen) {
    line.field("digest", hex_of(seen.module.digest)).field("count", seen.count);
    line.field("time", time_text(std::max(seen.time, whole.alert.first_seen)));
    line.field("path", seen.module.path).field("baseline", hex_of(seen.baseline));
    line.field("process", seen.process_key).field("facts", encode_module(seen));
  });
  line.objects("processes", whole.processes, [&](const auto& process) {
    line.field("key", process.first).field("facts", encode_process(process.second));
  });
  TRY(uplink_->write("node_add_alert", line));
  sent_[key] = {whole.alert.count, whole.alert.last_seen};
  parts_.keep(key, std::move(parts));
  return Ok{};
}

}  // namespace cuwarden
