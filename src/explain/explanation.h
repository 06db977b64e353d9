#pragma once

// What `explain` and `report` say, as plain data.

#include <map>

#include "alerts/alert.h"
#include "baseline/comparison.h"
#include "explain/byte_changes.h"
#include "explain/cause.h"

namespace cuwarden {

// A module to be explained, as an alert or a file has it.
struct Subject {
  SeenModule seen;
  std::string kind;  // The name of its verdict or gap. Empty if it was never judged.
  std::string workload;
  uint64_t alert = 0;
  bool is_low = false;  // Such an alert keeps no evidence.
  std::optional<SeenProcess> process;
};

struct NamedBaseline {
  Digest digest{};
  std::string path;  // Where it was when it was used.
  std::string file;  // Where these very bytes are now.
  std::string workload;
  std::string release;
  // A later edition of the same release has taken its place.
  bool is_superseded = false;
};

// A baseline that has a module, and why it does.
struct Holder {
  NamedBaseline baseline;
  Source source;
  bool by_code = false;  // It has other bytes with the same code.
};

// What the file on disk says about a module that differs from the baseline's.
enum class OnDisk { kNotChecked, kFileDiffers, kOnlyInMemory, kNoFile };

inline std::string_view name_of(OnDisk state) {
  constexpr std::array<std::string_view, 4> kNames = {"not_checked", "file_differs",
                                                      "only_in_memory", "no_file"};
  return kNames.at(static_cast<size_t>(state));
}

struct Nearest {
  Digest digest{};
  Source source;
  std::optional<ModuleDifference> difference;  // It needs the module's bytes and the baseline.
  std::vector<std::string> differing_images;
  OnDisk on_disk = OnDisk::kNotChecked;
  std::string on_disk_detail;
  std::string original;  // The file whose bytes `changes` compares with.
  ByteChanges changes;
};

struct Step {
  std::string purpose;
  std::string command;  // Quoted for a shell.
};

struct Explanation : Subject {
  Cause cause = Cause::kNewCode;
  std::optional<NamedBaseline> baseline;  // The one that it was checked against.
  std::vector<Holder> holders;
  std::vector<std::string> revokers;  // Baselines that forbid it, in words.
  bool has_run_out = false;           // Its own baseline has it, by an approval that has ended.
  std::optional<Nearest> nearest;
  std::optional<Rarity> rarity;

  bool was_read = false;  // If not, only the few kernels in `seen` are known.
  std::vector<std::string> kernels;
  std::vector<std::string> images;  // "sm_90 cubin"
  std::vector<std::string> toolchains;
  bool has_triton_marks = false;
  std::string evidence;  // The file that keeps its bytes.

  std::vector<std::string> notes;  // Among them, all that could not be checked.
  std::vector<Step> steps;
};

// A package of pip's that accounts for all of an alert's modules.
struct NewPackage {
  std::string name;
  std::string version;
  std::string earlier_version;     // If the baseline has another.
  std::vector<std::string> files;  // Its libraries with GPU code, as they are reached from here.
};

// The answer about an alert, a file or a digest.
struct Analysis {
  std::optional<Alert> alert;
  std::vector<SeenProcess> processes;     // The alert's first few.
  std::map<Cause, uint64_t> causes;       // Of all its modules, or else of the gap.
  std::vector<Explanation> explanations;  // Of the few that matter most.
  std::optional<NewPackage> package;
  std::vector<Step> steps;

  // The most worrying one.
  Cause cause() const { return causes.empty() ? Cause::kKnown : causes.begin()->first; }
};

}  // namespace cuwarden
