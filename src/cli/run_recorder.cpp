#include "cli/run_recorder.h"

#include "output/terminal.h"

namespace cuwarden {

Result<std::unique_ptr<AlertStore>> RunRecorder::open_store() const {
  const StateOptions& state = options_.state;
  const std::string folder = state.folder ? *state.folder : TRY(default_state_folder());
  auto store = TRY(AlertStore::open(folder, state.limits));
  for (size_t i = 0; i < judge_.baselines().size(); ++i) {
    // If the store cannot be written, the first finding says so.
    (void)store->remember_baseline(options_.reference.baselines.at(i),
                                   judge_.baselines()[i]->bytes());
  }
  return store;
}

Result<AlertStore*> RunRecorder::open() {
  std::call_once(opened_, [this] { store_ = open_store(); });
  if (!store_) return store_.error();
  return store_->get();
}

Result<uint64_t> RunRecorder::record(const LoadEvent& finding, std::optional<Bytes> bytes) {
  return TRY(open())->record(finding, bytes);
}

Result<uint64_t> RunRecorder::record(const Gap& gap) {
  return TRY(open())->record(gap);
}

void RunRecorder::finish() {
  if (!store_) return;
  if (const Status flushed = (*store_)->flush(); !flushed) {
    tell("the last findings could not be added to their alerts: " + flushed.error().message);
  }
}

}  // namespace cuwarden
