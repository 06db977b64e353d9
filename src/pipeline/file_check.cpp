#include "pipeline/file_check.h"

#include "pipeline/read_record.h"

namespace cuwarden {
namespace {

// A module is judged while the scan has its bytes.
class VerdictCollector : public ModuleCollector {
 public:
  explicit VerdictCollector(const Judge& judge) : judge_(judge) {
    for (const auto& baseline : judge.baselines().files()) {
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

  bool wants(const Digest& digest) override { return !judge_.knows(digest, time_); }

  void take(const Digest& digest, Bytes bytes, ModuleReader& reader) override {
    const Contents plain = share(plain_record_of(bytes, reader));
    const auto contents = [&](Traits traits) {
      return traits == Traits::kFind && *plain ? share(with_traits(**plain, bytes)) : plain;
    };
    auto verdict = judge_.judge({digest, {}, time_, contents});
    const std::lock_guard lock(mutex_);
    if (verdict) verdicts_.emplace(digest, std::move(*verdict));
  }

  Verdict verdict_for(const ModuleSighting& module) const {
    const auto taken = module.digest ? verdicts_.find(*module.digest) : verdicts_.end();
    if (taken != verdicts_.end()) return taken->second;
    const auto unread = [](Traits) { return share(fail("the scan did not read it")); };
    return judge_.judge({module.digest, module.fault, time_, unread}).value_or(Verdict());
  }

 private:
  const Judge& judge_;
  const Time time_ = now();
  std::unordered_map<Digest, Unpacked, DigestHash> packed_;
  std::mutex mutex_;
  std::unordered_map<Digest, Verdict, DigestHash> verdicts_;
};

}  // namespace

Result<CheckedFiles> check_files(const Inputs& inputs, const Judge& judge) {
  VerdictCollector collector(judge);
  CheckedFiles checked{TRY(scan_inputs(inputs, collector))};
  checked.count_unopened_as_unread();
  for (const FileWithCode& file : checked.files) {
    for (const ModuleSighting& module : file.modules) {
      checked.events.push_back(
          {{module.digest, module.format, module.size, Origin::kPath, file.path},
           module.offset,
           file.package.name,
           file.package.version,
           collector.verdict_for(module)});
    }
  }
  return checked;
}

}  // namespace cuwarden
