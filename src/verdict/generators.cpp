#include "verdict/generators.h"

namespace cuwarden {
namespace {

using Baselines = std::vector<std::shared_ptr<const BaselineFile>>;

// "libcufft" from "/usr/lib/libcufft.so.12.0.0.61", which an upgrade leaves the same.
std::string_view library_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.substr(0, path.find('.'));
}

bool is_revoked(const Digest& file, const Baselines& baselines) {
  return std::any_of(baselines.begin(), baselines.end(), [&](const auto& baseline) {
    return std::any_of(baseline->revocations().begin(), baseline->revocations().end(),
                       [&](const Revocation& revocation) { return revocation.module == file; });
  });
}

bool has_opaque_image(const ModuleRecord& module) {
  for (size_t i = 0; i < module.images.size(); ++i) {
    const ImageDetail& detail = module.detail.images[i];
    if (module.images[i].holds_code && detail.parts.instructions == 0 && detail.kernels.empty())
      return true;
  }
  return false;
}

}  // namespace

Standing standing_of(const Caller& caller, const Baselines& baselines, Time time) {
  const auto has_generators = [](const auto& file) { return !file->header().generators.empty(); };
  if (caller.path.empty() || std::none_of(baselines.begin(), baselines.end(), has_generators))
    return {};
  const std::optional<Digest> file = caller.digest ? caller.digest() : std::nullopt;
  Standing standing;
  for (const auto& baseline : baselines) {
    for (const auto& [digest, approval] : baseline->header().generators) {
      if (digest == file) {
        if (is_revoked(digest, baselines)) return {.lapse = "its generator was revoked"};
        if (approval.holds_at(time)) return {digest, baseline.get(), ""};
        standing.lapse = "the approval of its generator has run out";
      } else if (standing.lapse.empty() &&
                 library_name(approval.path) == library_name(caller.path)) {
        standing.lapse = file ? "its caller is not the approved build of that generator"
                              : "its caller's file has been replaced, or cannot be read";
      }
    }
  }
  return standing;
}

std::optional<std::string_view> doubt_about_generated(const ModuleRecord& module,
                                                      std::optional<Origin> origin) {
  if (!module.traits.empty()) return "it has mining traits";
  if (!origin) return "it is not known to have come from memory";
  if (origin != Origin::kMemory) return "it came from a file, which belongs in the baseline";
  if (has_opaque_image(module)) return "it has an image that cannot be searched for mining traits";
  return std::nullopt;
}

}  // namespace cuwarden
