#pragma once

#include "explain/known_baselines.h"
#include "explain/module_files.h"
#include "platform/file_digests.h"
#include "verdict/judge.h"

namespace cuwarden {

// Gives recorded modules the verdicts that other baselines would give them. An event has only a
// digest, so the contents come from the evidence, from a baseline or from the module's file.
class Replayer {
 public:
  Replayer(const Judge& judge, AlertSource& store, KnownBaselines& earlier)
      : judge_(judge), store_(store), earlier_(earlier) {}

  // Replaces each verdict. Gives how many are findings only for want of their contents.
  size_t judge_again(std::vector<LoadEvent>& events);

 private:
  void take_records(const BaselineFile& baseline, std::set<Digest>& wanted);
  Contents contents_of(const LoadEvent& event);
  std::optional<Verdict> without_contents(const LoadEvent& event);
  Caller caller_of(const LoadEvent& event);
  bool is_still_generated(const Verdict& recorded) const;
  bool lacks_evidence(const LoadEvent& event, const Verdict& replayed) const;
  bool keeps_all_of(const Digest& baseline);

  const Judge& judge_;
  AlertSource& store_;
  KnownBaselines& earlier_;
  const Time time_ = now();
  std::map<Digest, Contents> records_;
  std::map<Digest, bool> kept_baselines_;
  ModuleFiles files_;
  FileDigests callers_;
};

}  // namespace cuwarden
