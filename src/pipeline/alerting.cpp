#include "pipeline/alerting.h"

namespace cuwarden {

void Alerting::record(LoadEvent& event, std::optional<Bytes> bytes) {
  if (recorder_ == nullptr || !is_finding(event.verdict.kind)) return;
  event.alert = alert_from(recorder_->record(event, bytes));
}

void Alerting::record(Gap& gap) {
  if (recorder_ != nullptr) gap.alert = alert_from(recorder_->record(gap));
}

uint64_t Alerting::alert_from(const Result<uint64_t>& recorded) {
  if (!is_failing_.exchange(!recorded) && !recorded) {
    complain_("findings are reported, but cannot be stored as alerts: " + recorded.error().message);
  }
  return recorded ? *recorded : 0;
}

}  // namespace cuwarden
