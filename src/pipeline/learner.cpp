#include "pipeline/learner.h"

#include "base/text.h"

namespace cuwarden {

std::string driver_version_in(std::string_view path) {
  std::string_view name = path.substr(path.rfind('/') + 1);
  const bool versioned = consume(name, "libcuda.so.") && consists_of(name, "0123456789.") &&
                         name.find('.') > 1 && name.find('.') != std::string_view::npos;
  return std::string(versioned ? name : "");
}

bool Learner::needs_bytes(const ProcessRef& /*process*/, const Digest& digest, Time /*time*/) {
  const std::lock_guard lock(mutex_);
  return !learned_.modules.contains(digest);
}

LoadHandler::Answer Learner::on_load(Load load) {
  if (std::string version = driver_version_in(load.driver_path); !version.empty()) {
    const std::lock_guard lock(mutex_);
    learned_.header.drivers.insert(std::move(version));
  }
  for (const LoadedModule& module : load.modules) {
    const Status learned = learn(module);
    if (learned) continue;
    outputs_.publish(LoadEvent{load.id,
                               std::string(load.api),
                               load.process,
                               module,
                               {VerdictKind::kUnreadable, learned.error().message}});
  }
  return Answer::kAllow;
}

Status Learner::learn(const LoadedModule& module) {
  if (!module.digest) return Error{module.fault};
  ModuleRecord record;
  if (module.bytes && needs_bytes({}, *module.digest, {}))
    record = TRY(*contents_.read(*module.digest, Traits::kSkip, module.bytes));
  Source source;
  source.how = kLearned;
  source.path = module.path;
  record.sources.insert(std::move(source));
  const std::lock_guard lock(mutex_);
  learned_.add(*module.digest, std::move(record));
  return Ok{};
}

}  // namespace cuwarden
