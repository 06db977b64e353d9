#include "pipeline/judging.h"

namespace cuwarden {

LoadEvent judge_module(const Judge& judge, const Load& load, const LoadedModule& module,
                       const std::function<Contents(Traits)>& contents) {
  LoadEvent event{.api = load.api, .process = load.process, .module = facts_of(module)};
  event.caller = load.caller.path;
  if (auto known = module.digest ? judge.by_digest(*module.digest, load.time) : std::nullopt) {
    event.module.format = known->record->format;
    event.verdict = std::move(known->verdict);
    return event;
  }
  // Traits take longer than all else, and a rebuilt module needs none.
  Contents read = contents(Traits::kSkip);
  if (*read && module.digest && !judge.trusts(*module.digest, **read, load.time))
    read = contents(Traits::kFind);
  event.verdict = judge.by_contents(module.digest, *read, load.time, load.caller, module.origin);
  return event;
}

}  // namespace cuwarden
