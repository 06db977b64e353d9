#include "cli/baselines.h"

#include "base/text.h"
#include "baseline/signature.h"
#include "output/terminal.h"

namespace cuwarden {

std::string workloads_of(const Judge& judge) {
  std::set<std::string> names;
  for (const auto& baseline : judge.baselines()) names.insert(baseline->header().workload);
  return join(names, " + ");
}

Status check_not_expired(const std::string& path, const BaselineHeader& header) {
  if (!header.expires || !header.has_expired(now())) return Ok{};
  return fail("{}: it expired at {}", path, time_text(*header.expires));
}

void warn_if_incomplete(const std::string& path, const BaselineHeader& header) {
  if (header.incomplete.empty()) return;
  tell(fmt::format("warning: {} is incomplete: {}", path,
                   shorten(join(header.incomplete, "; "), 400)));
}

Result<Judge::Baselines> open_baselines(const Reference& reference) {
  const TrustedKeys keys = TRY(TrustedKeys::read(reference.trusted_keys));
  Judge::Baselines baselines;
  for (const std::string& path : reference.baselines) {
    // Read once, so that the bytes that are parsed are those whose signature was checked.
    std::string bytes = TRY(read_baseline_bytes(path));
    if (!keys.empty()) TRY(keys.signer_of(path, bytes));
    baselines.push_back(std::make_shared<const BaselineFile>(
        TRY(BaselineFile::parse(std::move(bytes)).about(path))));
    const BaselineHeader& header = baselines.back()->header();
    if (const Status current = check_not_expired(path, header); !current) {
      if (!keys.empty()) return current.error();
      tell("warning: " + current.error().message);
    }
    warn_if_incomplete(path, header);
  }
  return baselines;
}

}  // namespace cuwarden
