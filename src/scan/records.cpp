#include "scan/records.h"

#include <sched.h>

#include "base/tell.h"
#include "base/text.h"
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
  std::optional<Unpacked> recognise_packed(const Digest& /*packed*/) override {
    return std::nullopt;
  }
  bool wants(const Digest& /*digest*/) override { return true; }
  void take(const Digest& digest, Bytes /*bytes*/, Result<Module> module) override {
    auto record = module ? Result<ModuleRecord>(record_of(*module)) : module.error();
    const std::lock_guard lock(mutex_);
    contents.emplace(digest, std::move(record));
  }

  decltype(Scanned::contents) contents;

 private:
  std::mutex mutex_;
};

}  // namespace

Result<ScanResult> scan_inputs(const Inputs& inputs, ModuleCollector& collector) {
  const ScanOptions options{inputs.excludes, inputs.follow_links,
                            inputs.jobs != 0 ? inputs.jobs : default_threads(),
                            inputs.finds_generators};
  ScanResult scanned;
  {
    ScanProgress progress;
    const ProgressLine line(progress);
    scanned = TRY(scan_paths(inputs.paths, options, collector, progress));
  }
  for (size_t i = 0; i < std::min(scanned.skipped.size(), kMaxToldSkips); ++i) {
    tell(fmt::format("skipped {}: {}", scanned.skipped[i].path, scanned.skipped[i].message));
  }
  if (scanned.skipped.size() > kMaxToldSkips)
    tell(fmt::format("skipped {} more", scanned.skipped.size() - kMaxToldSkips));
  return scanned;
}

Result<Scanned> scan_records(const Inputs& inputs) {
  RecordCollector collector;
  ScanResult scanned = TRY(scan_inputs(inputs, collector));
  return Scanned{std::move(scanned), std::move(collector.contents)};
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
