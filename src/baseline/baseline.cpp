#include "baseline/baseline.h"

#include <unordered_map>
#include <utility>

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
      added.kernels.push_back(
          {*index_of[kernel.name], kernel.substance, abbreviate(kernel.digest)});
    }
    std::sort(added.kernels.begin(), added.kernels.end(), [](const auto& left, const auto& right) {
      return std::tie(left.name, left.digest) < std::tie(right.name, right.digest);
    });
  }
  return detail;
}

// Releases from before code2 recorded neither that digest nor the digest of device functions.
bool has_newer_fields(const ModuleRecord& record) {
  return std::any_of(record.images.begin(), record.images.end(),
                     [](const ImageIdentity& image) { return image.code2.has_value(); }) ||
         std::any_of(record.detail.images.begin(), record.detail.images.end(),
                     [](const ImageDetail& image) { return image.parts.functions.has_value(); });
}

}  // namespace

void ModuleRecord::add_searched_traits(const std::vector<MiningTrait>& found) {
  was_searched = true;
  for (const MiningTrait& trait : found)
    traits.push_back({valid_utf8(stable_name(trait.kernel)), trait.sign});
  std::sort(traits.begin(), traits.end(), [](const MiningTrait& left, const MiningTrait& right) {
    return std::tie(left.kernel, left.sign) < std::tie(right.kernel, right.sign);
  });
  traits.erase(std::unique(traits.begin(), traits.end()), traits.end());
}

std::set<Digest> ModuleRecord::code_digests() const {
  std::set<Digest> digests;
  for (const ImageIdentity& image : images) {
    if (image.holds_code) digests.insert(image.code);
  }
  return digests;
}

std::set<Digest> ModuleRecord::code2_digests() const {
  std::set<Digest> digests;
  for (const ImageIdentity& image : images) {
    if (image.holds_code && image.code2) digests.insert(*image.code2);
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

bool BaselineHeader::has_altered_file(const Digest& digest) const {
  const auto file = altered_files.lower_bound({digest, {}});
  return file != altered_files.end() && file->first == digest;
}

size_t ModuleRecord::count_opaque_images() const {
  size_t count = 0;
  for (size_t i = 0; i < std::min(images.size(), detail.images.size()); ++i) {
    const ImageDetail& image = detail.images[i];
    count += images[i].holds_code && image.parts.instructions == 0 && image.kernels.empty() ? 1 : 0;
  }
  return count;
}

void Baseline::add(const Digest& digest, ModuleRecord record) {
  ModuleRecord& kept = modules[digest];
  if (kept.is_digest_only() || (has_newer_fields(record) && !has_newer_fields(kept)))
    std::swap(kept, record);
  kept.sources.merge(record.sources);
  kept.packed.merge(record.packed);
  if (record.was_searched) kept.add_searched_traits(record.traits);
}

void Baseline::add(Revocation revocation) {
  // Older releases do not read code2, and would refuse the file for having a revocation twice.
  const std::set<Digest> code2 = std::exchange(revocation.code2, {});
  const auto same = revocations.lower_bound(revocation);
  if (same != revocations.end() &&
      std::tie(same->module, same->code, same->by, same->reason) ==
          std::tie(revocation.module, revocation.code, revocation.by, revocation.reason)) {
    revocation.code2 = same->code2;
    revocations.erase(same);
  }
  revocation.code2.insert(code2.begin(), code2.end());
  revocations.insert(std::move(revocation));
}

void Baseline::absorb(Baseline other) {
  for (auto& [digest, record] : other.modules) add(digest, std::move(record));
  for (const Revocation& revocation : other.revocations) add(revocation);
  header.altered_files.merge(other.header.altered_files);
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
