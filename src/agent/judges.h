#pragma once

#include <chrono>
#include <map>

#include "agent/kept_baseline.h"
#include "pipeline/examination.h"

namespace cuwarden {

// Gives each job its judge. It opens baselines when they are needed, and closes idle ones if there
// are many. Threads may share it.
class Judges : public Catalogue {
 public:
  explicit Judges(std::function<void(Notice)> notify) : notify_(std::move(notify)) {}

  // Opens a new baseline ahead of `use` if there is room, or if the one that it replaces is open,
  // and fails if it is damaged. Otherwise the baseline lets go of its bytes.
  Status prepare(const std::shared_ptr<KeptBaseline>& baseline, const KeptBaseline* replaced);
  void use(const KeptBaselines& baselines);

  bool has_baseline_for(const std::string& workload);
  // Null if a baseline cannot be opened, since a judge without it would flag good code.
  std::shared_ptr<const Judge> judge_for(const std::string& workload,
                                         const std::set<std::string>& shared);

  std::optional<Holding> holder_of(const Digest& module) override;
  bool is_whole() override;
  bool has_generators() override;
  bool is_scanned_generator(const Digest& file) override;

  std::vector<SharedBaseline> open_files();
  // Does now what `holder_of` would have to wait for.
  void index_closed_baselines();
  void close_idle_baselines();

 private:
  using Clock = std::chrono::steady_clock;
  struct Slot {
    std::shared_ptr<KeptBaseline> kept;
    std::mutex opening;
    // These need `mutex_`.
    SharedBaseline file;
    Clock::time_point last_use;
    std::optional<Clock::time_point> failed_at;
  };
  using Slots = std::vector<std::shared_ptr<Slot>>;
  struct Cached {
    std::shared_ptr<const Judge> judge;
    Slots slots;
  };

  Result<SharedBaseline> open(Slot& slot);
  SharedBaseline open_or_tell(Slot& slot);
  // These need `mutex_`.
  std::vector<SharedBaseline> list_open_files() const;
  uint64_t open_size() const;

  const std::function<void(Notice)> notify_;
  std::mutex mutex_;
  std::shared_ptr<const Slots> slots_ = std::make_shared<Slots>();  // In the order of their paths.
  Slots prepared_;
  std::set<std::string> workloads_;
  std::set<Digest> generators_;
  std::map<std::pair<std::string, std::set<std::string>>, Cached> judges_;
};

}  // namespace cuwarden
