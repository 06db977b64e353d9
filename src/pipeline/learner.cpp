#include "pipeline/learner.h"

#include "base/text.h"

namespace cuwarden {

std::string driver_version_in(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  const bool versioned = consume(name, "libcuda.so.") && consists_of(name, "0123456789.") &&
                         name.find('.') > 1 && name.find('.') != std::string_view::npos;
  return std::string(versioned ? name : "");
}

bool Learner::needs_bytes(const Digest& digest, Time /*time*/) {
  const std::lock_guard lock(mutex_);
  return !learned_.modules.contains(digest);
}

bool Learner::on_load(const Load& load) {
  if (std::string version = driver_version_in(load.driver_path); !version.empty()) {
    const std::lock_guard lock(mutex_);
    learned_.header.drivers.insert(std::move(version));
  }
  bool clean = true;
  for (const LoadedModule& module : load.modules) {
    const Status learned = learn(module);
    if (learned) continue;
    clean = false;
    LoadEvent event{0, load.api, load.process, facts_of(module), {}, Action::kAllowed};
    event.verdict.kind = VerdictKind::kUnreadable;
    event.verdict.reason = learned.error().message;
    publisher_.publish(std::move(event));
  }
  return clean;
}

Status Learner::learn(const LoadedModule& module) {
  if (!module.digest) return Error{module.fault};
  ModuleRecord record;
  if (needs_bytes(*module.digest, {})) record = TRY(*contents_.read(module, Traits::kSkip));
  Source source;
  source.how = kLearned;
  source.path = module.path;
  record.sources.insert(std::move(source));
  const std::lock_guard lock(mutex_);
  learned_.add(*module.digest, std::move(record));
  return Ok{};
}

void Learner::on_gap(Gap gap) {
  publisher_.publish(std::move(gap));
}

}  // namespace cuwarden
