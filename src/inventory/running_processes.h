#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "baseline/baseline.h"
#include "inventory/module_status.h"
#include "model/load.h"

namespace cuwarden {

// As much of a loaded module as a later revocation can go by.
struct RememberedModule {
  ModuleFacts facts;
  std::string api;
  ModuleRecord record;  // Its images, and the source that names its package.
};

// Which modules each running process has loaded, so that a revocation can reach it later. It also
// collects what the inventory has yet to write. It does no I/O but for /proc, and threads may share
// it.
class RunningProcesses {
 public:
  using SharedModule = std::shared_ptr<const RememberedModule>;

  struct Loader {
    ProcessRef ref;
    Process process;
    std::string workload;
  };

  struct Note {
    const Load& load;
    const ModuleFacts& module;
    const std::string& workload;
    ModuleStatus status;
    const ModuleRecord* record;  // Null if it was not read.
    uint64_t reloads;            // From before its judge was chosen.
  };
  void note(const Note& note);
  // For a process that an earlier agent saw. It is due for a recheck. With each module comes
  // whether it has been reported as revoked.
  void restore(Loader loader, const std::vector<std::pair<RememberedModule, bool>>& modules,
               bool is_whole);
  void forget_ended();

  // Call this when the baselines have changed. All that was decided before is due for a recheck.
  void note_reload();
  uint64_t reloads() const { return reloads_; }
  bool has_any_due() const { return has_any_due_; }
  // Gives each only once.
  std::vector<ProcessRef> due_for_recheck();

  struct Snapshot : Loader {
    std::vector<SharedModule> modules;
    bool is_whole = true;
  };
  // Nothing if it has ended.
  std::optional<Snapshot> snapshot_of(const ProcessRef& process);
  enum class Revoked { kNo, kAndAllowed, kAndStopped };
  // Gives whether that is worse than what was reported before.
  bool note_revocation(const ProcessRef& process, const Digest& module, Revoked revoked);

  struct Sighting {
    std::shared_ptr<const Loader> loader;
    SharedModule module;
    ModuleStatus status = ModuleStatus::kUnlisted;
    Time first;
    Time last;
    bool is_remembered = true;
  };
  struct News {
    std::map<std::pair<const Loader*, Digest>, Sighting> sightings;
    // Those of which a later agent would not know every module.
    std::set<std::shared_ptr<const Loader>> incomplete;
    uint64_t dropped = 0;  // Loads for which there was no room.
    bool have_processes_ended = false;
  };
  bool has_news();
  News take_news();
  // For what could not be written.
  void put_back(News news);

 private:
  using Key = std::pair<pid_t, uint64_t>;
  struct Held {
    SharedModule module;
    Revoked revoked = Revoked::kNo;
  };
  struct Running {
    std::shared_ptr<const Loader> loader;
    std::unordered_map<Digest, Held, DigestHash> modules;
    uint64_t weight = 0;  // Of the modules that it was the first to load.
    bool is_whole = true;
    bool is_due = false;
  };

  // These need `mutex_`.
  // Null if there is no room.
  SharedModule remember(Running& running, const ModuleFacts& facts, std::string_view api,
                        const ModuleRecord* record);
  void add_news(const Digest& digest, Sighting sighting);

  std::atomic<uint64_t> reloads_{0};
  std::atomic<bool> has_any_due_{false};
  std::mutex mutex_;
  std::map<Key, Running> processes_;
  // The ranks of a job, and the jobs of a container image, load the same modules.
  std::unordered_map<std::string, std::weak_ptr<const RememberedModule>> modules_;
  uint64_t weight_ = 0;  // Of those, roughly in bytes.
  News news_;
};

}  // namespace cuwarden
