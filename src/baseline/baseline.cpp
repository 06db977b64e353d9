#include "baseline/baseline.h"

#include <unordered_map>

#include "base/text.h"
#include "gpucode/anonymous_names.h"

namespace cuwarden {
namespace {

ModuleDetail detail_of(const Module& module) {
  // A fatbin has the same names once for each architecture, so each is made stable only once.
  std::map<std::string, uint32_t> stable_indexes;
  std::unordered_map<std::string_view, const uint32_t*> index_of;
  for (const Image& image : module.images) {
    for (const Kernel& kernel : image.kernels) {
      const uint32_t*& index = index_of[kernel.name];
      if (index == nullptr) index = &stable_indexes[valid_utf8(stable_name(kernel.name))];
    }
  }
  ModuleDetail detail;
  for (auto& [name, index] : stable_indexes) {
    index = static_cast<uint32_t>(detail.names.size());
    detail.names.push_back(name);
  }
  for (const Image& image : module.images) {
    ImageDetail& added = detail.images.emplace_back(ImageDetail{image.parts, {}});
    added.kernels.reserve(image.kernels.size());
    for (const Kernel& kernel : image.kernels) {
      added.kernels.push_back({*index_of[kernel.name], abbreviate(kernel.digest)});
    }
    std::sort(added.kernels.begin(), added.kernels.end());
  }
  return detail;
}

}  // namespace

std::set<Digest> ModuleRecord::code_digests() const {
  std::set<Digest> digests;
  for (const ImageIdentity& image : images) {
    if (image.holds_code) digests.insert(image.code);
  }
  return digests;
}

bool ModuleRecord::is_trusted_at(Time time) const {
  return std::any_of(sources.begin(), sources.end(),
                     [&](const Source& source) { return source.holds_at(time); });
}

bool ModuleRecord::came_from_file() const {
  return std::any_of(sources.begin(), sources.end(),
                     [](const Source& source) { return !source.path.empty(); });
}

bool Revocation::covers(const Digest& digest, const ModuleRecord& record) const {
  return digest == module ||
         std::any_of(record.images.begin(), record.images.end(),
                     [&](const ImageIdentity& image) { return code.contains(image.code); });
}

void Baseline::add(const Digest& digest, ModuleRecord record) {
  ModuleRecord& kept = modules[digest];
  if (kept.is_digest_only()) std::swap(kept, record);
  kept.sources.merge(record.sources);
  kept.packed.merge(record.packed);
}

void Baseline::absorb(Baseline other) {
  for (auto& [digest, record] : other.modules) add(digest, std::move(record));
  revocations.merge(other.revocations);
  header.drivers.merge(other.header.drivers);
  header.generators.merge(other.header.generators);
  header.gpus.merge(other.header.gpus);
  header.incomplete.merge(other.header.incomplete);
}

ModuleRecord record_of(const Module& module) {
  ModuleRecord record{module.format, module.size, {}, {}, {}, detail_of(module)};
  for (const Image& image : module.images) record.images.push_back(image.identity);
  return record;
}

Status check_workload_name(std::string_view name) {
  const auto is_inner = [](char c) { return is_word_character(c) || c == '-' || c == '.'; };
  const auto is_outer = [](char c) { return is_word_character(c) && c != '_'; };
  if (name.empty() || name.size() > 63 || !std::all_of(name.begin(), name.end(), is_inner) ||
      !is_outer(name.front()) || !is_outer(name.back())) {
    return fail(
        "\"{}\" cannot name a workload: use up to 63 letters, digits, '-', '_' and '.', with a "
        "letter or digit at each end",
        shorten(name, 80));
  }
  return Ok{};
}

}  // namespace cuwarden
