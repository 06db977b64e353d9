#include "scan/records.h"

#include <sched.h>

#include <unordered_set>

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
  RecordCollector(bool finds_traits, const BaselineSet& without) : finds_traits_(finds_traits) {
    const Time time = now();
    for (const SharedBaseline& baseline : without.files()) {
      baseline->for_each_module([&](const Digest& digest, const ModuleRecord& record) {
        if (without.look_up(digest, nullptr, time).kind != Listing::Kind::kTrusted) return;
        unwanted_.insert(digest);
        for (const Digest& packed : record.packed)
          unwanted_packed_.emplace(packed, Unpacked{digest, record.size});
      });
    }
  }

  std::optional<Unpacked> recognise_packed(const Digest& packed) override {
    const auto found = unwanted_packed_.find(packed);
    return found != unwanted_packed_.end() ? std::optional(found->second) : std::nullopt;
  }
  bool wants(const Digest& digest) override { return !unwanted_.contains(digest); }
  void take(const Digest& digest, Bytes bytes, ModuleReader& reader) override {
    Result<ModuleRecord> record =
        finds_traits_ ? searched_record_of(bytes, reader) : plain_record_of(bytes, reader);
    const std::lock_guard lock(mutex_);
    contents.emplace(digest, std::move(record));
  }

  decltype(Scanned::contents) contents;

 private:
  bool finds_traits_;
  std::unordered_set<Digest, DigestHash> unwanted_;
  std::unordered_map<Digest, Unpacked, DigestHash> unwanted_packed_;
  std::mutex mutex_;
};

Source located(Source source, const std::string& path, const Package& package) {
  source.path = valid_utf8(path);
  source.package = valid_utf8(package.name);
  source.version = valid_utf8(package.version);
  return source;
}

}  // namespace

Result<ScanResult> scan_inputs(const Inputs& inputs, ModuleCollector& collector) {
  const ScanOptions options{inputs.excludes, inputs.follow_links,
                            inputs.jobs != 0 ? inputs.jobs : default_threads(),
                            inputs.finds_generators, inputs.checks_package_records};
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
  for (const PathNote& file : scanned.other_vendors)
    tell(fmt::format("not checked: {}: {}", file.path, file.message));
  return scanned;
}

Result<Scanned> scan_records(const Inputs& inputs, const BaselineSet& without) {
  RecordCollector collector(inputs.finds_traits, without);
  ScanResult result = TRY(scan_inputs(inputs, collector));
  Scanned scanned{std::move(result), std::move(collector.contents)};
  for (const FileWithCode& file : scanned.files) {
    for (const ModuleSighting& module : file.modules) {
      if (module.digest && !collector.wants(*module.digest))
        scanned.left_out.insert(*module.digest);
    }
  }
  return scanned;
}

Result<ModuleRecord> plain_record_of(Bytes module, ModuleReader& reader) {
  return record_of(TRY(reader.read(module)));
}

Result<ModuleRecord> searched_record_of(Bytes module, ModuleReader& reader) {
  const SearchedModule searched = TRY(reader.read_with_traits(module));
  ModuleRecord record = record_of(searched.module);
  record.add_searched_traits(searched.traits);
  return record;
}

Baseline take_baseline(Scanned& scanned, const Source& source) {
  Baseline baseline;
  for (const FileUnlikeRecord& file : scanned.altered)
    baseline.header.altered_files.emplace(file.digest, located(source, file.path, file.package));
  for (const FileWithCode& file : scanned.files) {
    const Source origin = located(source, file.path, file.package);
    for (const ModuleSighting& module : file.modules) {
      if (module.digest && scanned.left_out.contains(*module.digest)) continue;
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

std::string_view nothing_found_remark(const ScanResult& result) {
  if (!result.other_vendors.empty()) return "no CUDA code was found";
  if (result.unread.empty() && result.unopened.empty()) return "no GPU code was found";
  return "no GPU code was found in what could be read";
}

std::string skipped_remark(const ScanResult& result) {
  std::string text;
  if (!result.skipped.empty())
    text += fmt::format("; {} skipped", counted(result.skipped.size(), "path"));
  if (!result.unopened.empty())
    text += fmt::format("; {} not opened", counted(result.unopened.size(), "file"));
  if (!result.other_vendors.empty()) {
    text += fmt::format("; {} with other vendors' GPU code not checked",
                        counted(result.other_vendors.size(), "file"));
  }
  if (result.excluded != 0) text += fmt::format("; {} excluded", counted(result.excluded, "path"));
  if (!result.unread.empty()) text += "; --exclude leaves out what need not be read";
  return text;
}

}  // namespace cuwarden
