#include "cli/baselines.h"

#include "base/text.h"
#include "sinks/terminal.h"

namespace cuwarden {

Result<Judge::Baselines> open_baselines(const std::vector<std::string>& paths) {
  Judge::Baselines baselines;
  for (const std::string& path : paths) {
    baselines.push_back(std::make_shared<const BaselineFile>(TRY(BaselineFile::open(path))));
  }
  for (size_t i = 0; i < paths.size(); ++i) {
    const auto& reasons = baselines[i]->trust().header.incomplete;
    if (reasons.empty()) continue;
    tell(fmt::format("warning: {} is incomplete: {}", paths[i], shorten(join(reasons, "; "), 400)));
  }
  return baselines;
}

}  // namespace cuwarden
