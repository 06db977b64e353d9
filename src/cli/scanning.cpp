#include "cli/scanning.h"

#include <sched.h>

#include "base/text.h"
#include "gpucode/mining/traits.h"
#include "output/terminal.h"
#include "scan/progress_line.h"

namespace cuwarden {
namespace {

// Each thread may hold an unpacked image of over 100 MB, and beyond this the disk sets the pace.
constexpr int kMaxDefaultThreads = 8;
constexpr size_t kMaxToldSkips = 10;

unsigned default_threads() {
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) != 0) return 1;
  return std::clamp(CPU_COUNT(&cores), 1, kMaxDefaultThreads);
}

class RecordCollector : public ModuleCollector {
 public:
  RecordCollector(const Judge* judge, Time time) : judge_(judge), time_(time) {
    if (judge == nullptr) return;
    for (const auto& baseline : judge->baselines()) {
      baseline->for_each_module([this](const Digest& digest, const ModuleRecord& record) {
        for (const Digest& packed : record.packed)
          packed_.emplace(packed, Unpacked{digest, record.size});
      });
    }
  }

  std::optional<Unpacked> recognise_packed(const Digest& packed) override {
    const auto found = packed_.find(packed);
    if (found == packed_.end() || wants(found->second.digest)) return std::nullopt;
    return found->second;
  }

  bool wants(const Digest& digest) override {
    return judge_ == nullptr || !judge_->by_digest(digest, time_);
  }

  void take(const Digest& digest, Bytes bytes, Result<Module> module) override {
    Result<ModuleRecord> record =
        module ? Result<ModuleRecord>(record_of(*module)) : module.error();
    if (record && judge_ != nullptr && !judge_->trusts(digest, *record, time_)) {
      if (auto traits = mining_traits(bytes)) record->traits = std::move(*traits);
    }
    const std::lock_guard lock(mutex_);
    contents.emplace(digest, std::move(record));
  }

  decltype(Scanned::contents) contents;

 private:
  const Judge* judge_;
  Time time_;
  std::unordered_map<Digest, Unpacked, DigestHash> packed_;
  std::mutex mutex_;
};

}  // namespace

Result<Scanned> scan_inputs(const Inputs& inputs, const Judge* judge, Time time) {
  const ScanOptions options{inputs.excludes, inputs.follow_links,
                            inputs.jobs != 0 ? inputs.jobs : default_threads(),
                            inputs.finds_generators};
  RecordCollector collector(judge, time);
  Scanned scanned;
  {
    ScanProgress progress;
    const ProgressLine line(progress);
    static_cast<ScanResult&>(scanned) = TRY(scan_paths(inputs.paths, options, collector, progress));
  }
  scanned.contents = std::move(collector.contents);
  for (size_t i = 0; i < std::min(scanned.skipped.size(), kMaxToldSkips); ++i) {
    tell(fmt::format("skipped {}: {}", scanned.skipped[i].path, scanned.skipped[i].message));
  }
  if (scanned.skipped.size() > kMaxToldSkips)
    tell(fmt::format("skipped {} more", scanned.skipped.size() - kMaxToldSkips));
  return scanned;
}

Verdict verdict_for(const ModuleSighting& module, const Scanned& scanned, const Judge& judge,
                    Time time) {
  if (!module.digest) return judge.by_contents(std::nullopt, Error{module.fault}, time);
  if (auto known = judge.by_digest(*module.digest, time)) return std::move(known->verdict);
  return judge.by_contents(module.digest, scanned.contents.at(*module.digest), time);
}

Baseline take_baseline(Scanned& scanned, const Source& source) {
  Baseline baseline;
  for (const FileWithCode& file : scanned.files) {
    Source origin = source;
    origin.path = valid_utf8(file.path);
    origin.package = valid_utf8(file.package.name);
    origin.version = valid_utf8(file.package.version);
    for (const ModuleSighting& module : file.modules) {
      Result<ModuleRecord>* contents =
          module.digest ? &scanned.contents.at(*module.digest) : nullptr;
      if (!module.digest || !*contents) {
        scanned.unread.push_back(
            {file.path,
             fmt::format("the {} at offset {}: {}", name_of(module.format), module.offset,
                         contents != nullptr ? contents->error().message : module.fault)});
        continue;
      }
      // A second sighting finds an empty record here, and so adds only its source.
      ModuleRecord record = std::exchange(**contents, {});
      record.sources.insert(origin);
      if (module.packed) record.packed.insert(*module.packed);
      baseline.add(*module.digest, std::move(record));
    }
  }
  return baseline;
}

std::string skipped_remark(const ScanResult& result) {
  std::string text;
  if (!result.skipped.empty())
    text += fmt::format("; {} skipped", counted(result.skipped.size(), "path"));
  if (result.excluded != 0) text += fmt::format("; {} excluded", counted(result.excluded, "path"));
  if (!result.unread.empty()) text += "; --exclude leaves out what need not be read";
  return text;
}

}  // namespace cuwarden
