#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "baseline/baseline.h"
#include "inventory/standing.h"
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
    Standing standing;
    const ModuleRecord* record;  // Null if it was not read.
    uint64_t edition;            // From before its judge was chosen.
  };
  void note(const Note& note);
  // For a process that an earlier agent saw. It is due for a recheck.
  void restore(Loader loader, const std::vector<RememberedModule>& modules, bool is_whole);
  void forget_ended();

  // Call this when the baselines have changed. All that was decided before is due for a recheck.
  void start_new_edition();
  uint64_t edition() const { return edition_; }
  bool has_any_due() const { return has_any_due_; }
  // Gives each only once.
  std::vector<ProcessRef> due_for_recheck();

  struct Snapshot : Loader {
    std::vector<SharedModule> modules;
    bool is_whole = true;
  };
  // Nothing if it has ended.
  std::optional<Snapshot> snapshot_of(const ProcessRef& process);
  // Gives whether that is news.
  bool note_revocation(const ProcessRef& process, const Digest& module, bool is_revoked);

  struct Sighting {
    std::shared_ptr<const Loader> loader;
    SharedModule module;
    Standing standing = Standing::kUnlisted;
    Time first;
    Time last;
    bool is_remembered = true;  // False if the process has more modules than there is room for.
  };
  struct News {
    std::map<std::pair<const Loader*, Digest>, Sighting> sightings;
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
    bool is_revoked = false;
  };
  struct Running {
    std::shared_ptr<const Loader> loader;
    std::unordered_map<Digest, Held, DigestHash> modules;
    bool is_whole = true;
    bool is_due = false;
  };

  // These need `mutex_`.
  SharedModule shared_module(const ModuleFacts& facts, std::string_view api,
                             const ModuleRecord* record);
  void add_news(const Digest& digest, Sighting sighting);

  std::atomic<uint64_t> edition_{0};
  std::atomic<bool> has_any_due_{false};
  std::mutex mutex_;
  std::map<Key, Running> processes_;
  // The ranks of a job, and the jobs of a container image, load the same modules.
  std::unordered_map<std::string, std::weak_ptr<const RememberedModule>> modules_;
  News news_;
};

}  // namespace cuwarden
