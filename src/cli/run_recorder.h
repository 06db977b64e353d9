#pragma once

#include "alerts/alert_store.h"
#include "cli/commands.h"
#include "verdict/judge.h"

namespace cuwarden {

// Opens the store at the first finding, so that a clean run never touches the default folder.
class RunRecorder : public Recorder {
 public:
  RunRecorder(const RunOptions& options, const Judge& judge) : options_(options), judge_(judge) {}

  Result<AlertStore*> open();
  Result<uint64_t> record(const LoadEvent& finding, std::optional<Bytes> bytes) override;
  Result<uint64_t> record(const Gap& gap) override;
  // A run may end by a signal, with no destructors.
  void finish();

 private:
  Result<std::unique_ptr<AlertStore>> open_store() const;

  const RunOptions& options_;
  const Judge& judge_;
  std::once_flag opened_;
  Result<std::unique_ptr<AlertStore>> store_ = Error{};
};

}  // namespace cuwarden
