#include "fleet/sender.h"

#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "agent/status_record.h"
#include "base/tell.h"
#include "cli/commands.h"
#include "fleet/alert_sender.h"
#include "fleet/evidence_sender.h"
#include "fleet/heartbeat.h"
#include "fleet/inventory_sender.h"
#include "fleet/schema.h"
#include "platform/host_name.h"

namespace cuwarden {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// With an idle store this costs a few calls of stat.
constexpr auto kPause = 500ms;
constexpr auto kInventoryPeriod = 5s;
constexpr auto kHeartbeatPeriod = 30s;
constexpr auto kEvidencePeriod = 10min;
constexpr auto kLongestRetry = 30s;
constexpr size_t kMaxNameSize = 253;
constexpr int kMaxRestartsOnce = 20;

// True at first, and then once in each period.
class Every {
 public:
  explicit Every(Clock::duration period) : period_(period) {}
  bool is_due() {
    if (Clock::now() < next_) return false;
    next_ = Clock::now() + period_;
    return true;
  }

 private:
  Clock::duration period_;
  Clock::time_point next_;
};

// All that is sent over one connection.
class Transfer {
 public:
  Transfer(const FleetSendOptions& options, Uplink& uplink, AlertSender alerts,
           InventorySender inventory)
      : options_(options),
        state_(*options.state),
        uplink_(uplink),
        alerts_(std::move(alerts)),
        evidence_(uplink, state_),
        inventory_(std::move(inventory)) {}

  // Sends a little of each kind, so that none holds up an alert. Gives whether there may be more.
  Result<bool> round() {
    const bool is_heartbeat_due = heartbeats_.is_due();
    if (is_heartbeat_due) alerts_.look_again();
    Heartbeat beat = read_heartbeat(state_);
    const bool has_sent_alerts = TRY(tolerate(alerts_.send_some(beat.has_agent), alert_fault_));
    if (evidence_looks_.is_due()) evidence_.start_over();
    if (has_sent_alerts) evidence_.look_again();
    if (has_sent_alerts || is_heartbeat_due) evidence_fault_.clear();
    const bool has_sent_inventory = TRY(send_inventory());
    const bool has_more_evidence = TRY(send_evidence());
    TRY(send_heartbeat(std::move(beat), is_heartbeat_due));
    return has_sent_inventory || has_more_evidence || alerts_.has_backlog();
  }

  // Why something could not be sent.
  std::string fault() const {
    std::vector<std::string> faults = {alert_fault_, alerts_.fault(), inventory_fault_,
                                       evidence_fault_};
    std::erase(faults, "");
    return join(faults, "; ");
  }

 private:
  // A damaged file or a refused record must not keep the rest from being sent.
  static Result<bool> tolerate(const Result<bool>& sent, std::string& fault) {
    if (!sent && needs_new_uplink(sent.error())) return sent.error();
    fault = sent ? "" : sent.error().message;
    return sent && *sent;
  }

  Result<bool> send_inventory() {
    const bool looks =
        options_.once ? !std::exchange(has_looked_, true) : inventory_looks_.is_due();
    const Status looked = looks ? inventory_.look() : Ok{};
    std::string fault;
    const bool has_sent = TRY(tolerate(looked ? inventory_.send_some() : looked.error(), fault));
    if (looks || !fault.empty()) inventory_fault_ = fault;
    return has_sent;
  }

  Result<bool> send_evidence() {
    if (options_.no_evidence) return false;
    std::string fault;
    const bool has_more = TRY(tolerate(evidence_.send_some(), fault));
    if (!fault.empty()) evidence_fault_ = fault;
    if (!has_more && evidence_.refused() != 0 && !std::exchange(has_told_of_quota_, true)) {
      tell(
          fmt::format("warning: the fleet has no room for {} of evidence; see `fleet init "
                      "--evidence-quota`",
                      counted(evidence_.refused(), "file")));
    }
    return has_more;
  }

  Status send_heartbeat(Heartbeat beat, bool is_due) {
    const std::string unsent = fault();
    if (std::exchange(told_fault_, unsent) != unsent && !unsent.empty() && !options_.once)
      tell("warning: " + unsent);
    if (!unsent.empty())
      beat.blindness += (beat.blindness.empty() ? "" : "; ") + ("not all is sent: " + unsent);
    beat.dropped_alerts = alerts_.dropped();
    beat.inventory_losses = inventory_.losses();
    if (!is_due && beat == last_beat_) return Ok{};
    JsonLine line;
    line.flag("has_agent", beat.has_agent).field("blindness", beat.blindness);
    line.field("dropped_alerts", beat.dropped_alerts)
        .field("inventory_losses", beat.inventory_losses);
    if (!last_beat_ || last_beat_->status != beat.status) line.field("status", beat.status);
    TRY(uplink_.write("node_heartbeat", line));
    last_beat_ = std::move(beat);
    return Ok{};
  }

  const FleetSendOptions& options_;
  const std::string state_;
  Uplink& uplink_;
  AlertSender alerts_;
  EvidenceSender evidence_;
  InventorySender inventory_;
  Every heartbeats_{kHeartbeatPeriod};
  Every inventory_looks_{kInventoryPeriod};
  Every evidence_looks_{kEvidencePeriod};
  std::optional<Heartbeat> last_beat_;
  std::string alert_fault_;
  std::string inventory_fault_;
  std::string evidence_fault_;
  std::string told_fault_;
  bool has_looked_ = false;
  bool has_told_of_quota_ = false;
};

// Without --once it returns only with an error. `on_contact` follows each round.
Status send_over_one_connection(const FleetSendOptions& options,
                                const std::function<void(const std::string&)>& on_contact) {
  const std::string& state = *options.state;
  std::error_code error;
  if (!std::filesystem::is_directory(state, error))
    return system_error("the state folder " + state, error ? error.value() : ENOTDIR);
  if (!std::filesystem::exists(state + "/alerts.db", error) && !error)
    return fail("{} has no alerts.db, so no agent and no `run --state` has used it yet", state);
  const std::string key = TRY(node_key(state));
  Uplink uplink = TRY(Uplink::join(TRY(open_fleet(options.database)), key, *options.node));
  if (!uplink.other_name().empty()) {
    tell(fmt::format(
        "warning: this state folder has also reported as {0}; after a change of name, run "
        "`cuwarden fleet retire {0}`, and keep state folders out of machine images",
        uplink.other_name()));
  }
  Transfer transfer(options, uplink,
                    TRY(AlertSender::start(uplink, {state, options.command_lines})),
                    TRY(InventorySender::start(uplink, state)));
  for (;;) {
    const bool has_more = TRY(transfer.round());
    on_contact(uplink.postgres().place());
    if (has_more) continue;
    if (options.once) break;
    std::this_thread::sleep_for(kPause);
    if (TRY(node_key(state)) != key) return Error{"the state folder is a new one", kTryAgain};
  }
  if (const std::string fault = transfer.fault(); !fault.empty())
    return fail("not all is sent: {}", fault);
  tell(
      fmt::format("{} has all of {}, as node {}", uplink.postgres().place(), state, uplink.name()));
  return Ok{};
}

Status send_once(const FleetSendOptions& options) {
  for (int restarts = 0;; ++restarts) {
    Status sent = send_over_one_connection(options, [](const std::string&) {});
    if (sent || sent.error().number != kTryAgain || restarts == kMaxRestartsOnce) return sent;
  }
}

[[noreturn]] void send_for_ever(const FleetSendOptions& options) {
  // As the first process of a container it would otherwise ignore these.
  for (const int number : {SIGTERM, SIGINT}) (void)signal(number, [](int) { _exit(kExitClean); });
  std::random_device random;
  std::string told;
  const auto tell_news = [&](const std::string& message) {
    if (std::exchange(told, message) != message) tell(message);
  };
  for (std::chrono::milliseconds longest = kPause;;) {
    const Status sent = send_over_one_connection(options, [&](const std::string& place) {
      tell_news(fmt::format("sending {} to {}, as node {}", *options.state, place, *options.node));
      longest = kPause;
    });
    if (sent.error().number != kTryAgain)
      tell_news("nothing is sent for now, and nothing is lost: " + sent.error().message);
    // Thousands of nodes must not come back in the same second.
    std::this_thread::sleep_for(longest / 2 + longest * (random() % 1024) / 2048);
    longest = std::min<std::chrono::milliseconds>(2 * longest, kLongestRetry);
  }
}

std::string default_node_name() {
  if (const char* name = getenv("NODE_NAME"); name != nullptr && name[0] != '\0') return name;
  return host_name();
}

}  // namespace

Result<int> send_to_fleet(const FleetSendOptions& options) {
  FleetSendOptions full = options;
  if (!full.state) full.state = TRY(default_state_folder());
  if (!full.node) full.node = default_node_name();
  if (full.node->empty() || full.node->size() > kMaxNameSize)
    return fail("--node: a name has 1 to {} bytes", kMaxNameSize);
  TRY(Postgres::is_printable(options.database));
  if (!options.once) send_for_ever(full);
  TRY(send_once(full));
  return kExitClean;
}

}  // namespace cuwarden
