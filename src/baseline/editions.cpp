#include "baseline/editions.h"

#include "base/tell.h"

namespace cuwarden {

void Serials::note(const BaselineHeader& header) {
  if (header.serial && check(header)) highest[{header.workload, header.release}] = *header.serial;
}

Status Serials::check(const BaselineHeader& header) const {
  const auto found = highest.find({header.workload, header.release});
  if (found == highest.end() || header.serial.value_or(0) >= found->second) return Ok{};
  return fail("its serial, {}, is older than serial {} of the same workload and release",
              header.serial.value_or(0), found->second);
}

Result<SharedBaseline> open_signed(const std::string& path, const TrustedKeys& keys) {
  // Read once, so that the bytes that are parsed are those whose signature was checked.
  const BaselineBytes bytes = TRY(BaselineBytes::read(path));
  if (!keys.empty()) TRY(keys.signer_of(bytes.digest, TRY(read_signature(path))).about(path));
  return std::make_shared<const BaselineFile>(
      TRY(BaselineFile::parse(bytes, path, {}).about(path)));
}

Result<std::vector<SharedBaseline>> open_baselines(const std::vector<std::string>& paths,
                                                   const std::vector<std::string>& key_paths) {
  const TrustedKeys keys = TRY(TrustedKeys::read(key_paths));
  std::vector<SharedBaseline> baselines;
  Serials serials;
  for (const std::string& path : paths)
    serials.note(baselines.emplace_back(TRY(open_signed(path, keys)))->header());
  for (const SharedBaseline& baseline : baselines) {
    if (const Status latest = serials.check(baseline->header()); !latest) {
      tell(fmt::format("warning: {} is not used{}: {}", baseline->path(),
                       baseline->revocations().empty() ? "" : ", nor are its revocations",
                       latest.error().message));
      continue;
    }
    if (const Status current = check_not_expired(*baseline); !current) {
      if (!keys.empty()) return current.error();
      tell("warning: " + current.error().message);
    }
    warn_if_incomplete(*baseline);
  }
  return baselines;
}

Status check_not_expired(const BaselineFile& baseline) {
  const BaselineHeader& header = baseline.header();
  if (!header.expires || !header.has_expired(now())) return Ok{};
  return fail("{}: it expired at {}", baseline.path(), time_text(*header.expires));
}

void warn_if_incomplete(const BaselineFile& baseline) {
  if (baseline.header().incomplete.empty()) return;
  tell(fmt::format("warning: {} is incomplete: {}", baseline.path(),
                   shorten(join(baseline.header().incomplete, "; "), 400)));
}

}  // namespace cuwarden
