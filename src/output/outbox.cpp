#include "output/outbox.h"

#include "base/text.h"

namespace cuwarden {
namespace {

// In bytes, roughly. Clean loads get less, so that they cannot crowd out findings.
constexpr size_t kRoomForClean = 32 << 20;
constexpr size_t kRoomForAll = 48 << 20;
constexpr size_t kEventWeight = sizeof(Outbox::Body) + 512;
constexpr std::chrono::seconds kRetryPause(1);

size_t weight_of(const Outbox::Body& body) {
  const auto* load = std::get_if<LoadEvent>(&body);
  if (load == nullptr) return kEventWeight;
  const Verdict& verdict = load->verdict;
  size_t weight = kEventWeight + load->module.path.size();
  for (const auto* names : {&verdict.kernels, &verdict.changes.changed, &verdict.changes.added,
                            &verdict.changes.removed}) {
    for (const std::string& name : *names) weight += sizeof(std::string) + name.size();
  }
  for (const MiningTrait& trait : verdict.traits) weight += sizeof trait + trait.kernel.size();
  return weight;
}

std::vector<std::unique_ptr<Sink>> only(std::unique_ptr<Sink> sink) {
  std::vector<std::unique_ptr<Sink>> sinks;
  sinks.push_back(std::move(sink));
  return sinks;
}

}  // namespace

Outbox::Outbox(std::string run_id, std::unique_ptr<Sink> sink,
               std::function<void(const Error&)> on_fault)
    : publisher_(std::move(run_id), only(std::move(sink)), Publisher::Faults::kReturn),
      on_fault_(std::move(on_fault)),
      thread_([this] { work(); }) {}

Outbox::~Outbox() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void Outbox::post(Body body) {
  const auto* load = std::get_if<LoadEvent>(&body);
  const auto* gap = std::get_if<Gap>(&body);
  const uint64_t modules = gap != nullptr && gap->kind == GapKind::kLost ? gap->count : 1;
  // A job with no baseline can make as many `undeclared` events as another makes clean ones.
  const bool is_plentiful = (load != nullptr && !is_finding(load->verdict.kind)) ||
                            (gap != nullptr && gap->module && gap->action == Action::kAllowed);
  const size_t weight = weight_of(body);
  const std::lock_guard lock(mutex_);
  if (weight_ >= (is_plentiful ? kRoomForClean : kRoomForAll)) {
    untold_ += modules;
    ++dropped_;
    return;
  }
  weight_ += weight;
  letters_.push_back({std::move(body), weight, modules});
  has_work_.notify_one();
}

bool Outbox::wait_until_empty(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  return is_empty_.wait_for(lock, limit,
                            [this] { return letters_.empty() && untold_ == 0 && !is_delivering_; });
}

void Outbox::work() {
  auto next_loss_report = std::chrono::steady_clock::now();
  std::unique_lock lock(mutex_);
  while (!is_closing_ || !letters_.empty()) {
    const auto time = std::chrono::steady_clock::now();
    const bool tells_loss = untold_ != 0 && time >= next_loss_report;
    if (!tells_loss && letters_.empty()) {
      is_empty_.notify_all();
      if (untold_ == 0) {
        has_work_.wait(lock);
      } else {
        has_work_.wait_until(lock, next_loss_report);
      }
      continue;
    }
    Letter letter =
        tells_loss ? loss_report(std::exchange(untold_, 0)) : std::move(letters_.front());
    if (tells_loss) {
      next_loss_report = time + kRetryPause;
    } else {
      letters_.pop_front();
    }
    weight_ -= letter.weight;
    is_delivering_ = true;
    lock.unlock();
    const bool is_delivered = deliver(std::move(letter.body));
    lock.lock();
    is_delivering_ = false;
    if (is_delivered) continue;
    untold_ += letter.modules;
    dropped_ += tells_loss ? 0 : 1;
  }
}

Outbox::Letter Outbox::loss_report(uint64_t count) {
  return {Gap{.kind = GapKind::kLost,
              .reason = fmt::format("{} could not be written here in time; the alerts and the "
                                    "metrics still have their findings",
                                    counted(count, "event")),
              .count = count},
          0, count};
}

bool Outbox::deliver(Body body) {
  const std::optional<Error> fault = publisher_.publish(std::move(body));
  if (!std::exchange(is_failing_, fault.has_value()) && fault) on_fault_(*fault);
  return !fault;
}

}  // namespace cuwarden
