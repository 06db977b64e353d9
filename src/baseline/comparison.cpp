#include "baseline/comparison.h"

#include <unordered_map>

#include "base/text.h"

namespace cuwarden {
namespace {

template <class T>
void sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

// All by which two modules can be alike. Attributes, which cover the names, only settle ties.
std::vector<uint64_t> keys_of(const ModuleDetail& detail) {
  std::vector<uint64_t> keys;
  keys.reserve(detail.names.size());
  for (const std::string& name : detail.names) keys.push_back(std::hash<std::string>()(name));
  for (const ImageDetail& image : detail.images) {
    for (const KernelRecord& kernel : image.kernels) keys.push_back(kernel.digest);
    if (!image.kernels.empty() && image.parts.attributes != 0)
      keys.push_back(image.parts.attributes);
  }
  sort_unique(keys);
  return keys;
}

// Two kernels of a linked image can have the same stable name.
using KernelsByName = std::map<std::string_view, std::vector<uint64_t>>;

KernelsByName kernels_of(const ModuleDetail& detail, size_t image) {
  KernelsByName kernels;
  for (const KernelRecord& kernel : detail.images[image].kernels) {
    kernels[detail.names[kernel.name]].push_back(kernel.digest);
  }
  return kernels;
}

class Comparison {
 public:
  Comparison(const ModuleRecord& module, const IndexedModule& nearest)
      : module_(module), nearest_(nearest), old_images_(nearest.record->images) {}

  ModuleDifference run() && {
    for (size_t image = 0; image < module_.images.size(); ++image) {
      const auto vouches = [&](const ImageIdentity& old) {
        return vouches_for(old, module_.images[image]);
      };
      if (std::none_of(old_images_.begin(), old_images_.end(), vouches)) compare_image(image);
    }
    const auto& old_names = nearest_.detail.names;
    const auto& names = module_.detail.names;
    std::set_difference(names.begin(), names.end(), old_names.begin(), old_names.end(),
                        std::back_inserter(result_.kernels.added));
    std::set_difference(old_names.begin(), old_names.end(), names.begin(), names.end(),
                        std::back_inserter(result_.kernels.removed));
    sort_unique(result_.kernels.changed);
    sort_unique(result_.new_images);
    return std::move(result_);
  }

 private:
  // The old image of the same sort that has most of these kernels.
  std::optional<size_t> counterpart(const ImageIdentity& image,
                                    const KernelsByName& kernels) const {
    std::optional<size_t> best;
    size_t best_score = 0;
    for (size_t old = 0; old < old_images_.size(); ++old) {
      if (old_images_[old].kind != image.kind || old_images_[old].arch != image.arch) continue;
      size_t score = old_images_[old].code == image.code ? 2 : 1;
      for (const KernelRecord& kernel : nearest_.detail.images[old].kernels) {
        const auto same_name = kernels.find(nearest_.detail.names[kernel.name]);
        if (same_name != kernels.end()) score += same_name->second.front() == kernel.digest ? 2 : 1;
      }
      if (score > best_score) std::tie(best, best_score) = std::pair(old, score);
    }
    return best;
  }

  void compare_image(size_t index) {
    const ImageIdentity& image = module_.images[index];
    ++result_.differing_images;
    const KernelsByName kernels = kernels_of(module_.detail, index);
    const auto old = counterpart(image, kernels);
    if (!old) {
      result_.new_images.push_back(image.arch + " " + image.kind);
      return;
    }
    const KernelsByName old_kernels = kernels_of(nearest_.detail, *old);
    if (kernels != old_kernels) {
      for (const auto& [name, digests] : kernels) {
        const auto before = old_kernels.find(name);
        if (before != old_kernels.end() && before->second != digests) {
          result_.kernels.changed.emplace_back(name);
        }
      }
      return;
    }
    const ImageParts& parts = module_.detail.images[index].parts;
    const ImageParts& old_parts = nearest_.detail.images[*old].parts;
    if (image.code == old_images_[*old].code) {
      result_.settings = true;
    } else if (parts.instructions == 0 || old_parts.instructions == 0) {
      result_.opaque = true;
    } else if (parts.instructions != old_parts.instructions) {
      result_.functions = true;
    } else if (parts.attributes != old_parts.attributes) {
      result_.attributes = true;
    } else {
      result_.data = true;
    }
  }

  const ModuleRecord& module_;
  const IndexedModule& nearest_;
  const std::vector<ImageIdentity>& old_images_;
  ModuleDifference result_;
};

}  // namespace

bool vouches_for(const ImageIdentity& trusted, const ImageIdentity& image) {
  if (trusted.code != image.code || trusted.kind != image.kind) return false;
  // A bare cubin is compiled already and names its own architecture, so no entry bears on it.
  if (!image.settings && image.kind == kCubinKind) return true;
  return trusted.arch == image.arch && trusted.settings == image.settings;
}

void KernelIndex::add(IndexedModule module) {
  for (const uint64_t key : keys_of(module.detail)) {
    holders_.emplace_back(key, static_cast<uint32_t>(modules_.size()));
  }
  modules_.push_back(std::move(module));
}

void KernelIndex::finish() {
  std::sort(holders_.begin(), holders_.end());
}

const IndexedModule* KernelIndex::nearest(const ModuleRecord& module, Among among) const {
  std::unordered_map<uint32_t, size_t> shared;
  for (const uint64_t key : keys_of(module.detail)) {
    for (auto holder = std::lower_bound(holders_.begin(), holders_.end(), std::pair(key, 0U));
         holder != holders_.end() && holder->first == key; ++holder) {
      if (among == Among::kAll || modules_[holder->second].record->came_from_file())
        ++shared[holder->second];
    }
  }
  // Among equals, the one that has least besides.
  const auto rank = [&](const auto& candidate) {
    return std::tuple(candidate.second, SIZE_MAX - modules_[candidate.first].detail.names.size(),
                      candidate.first);
  };
  const auto best = std::max_element(shared.begin(), shared.end(), [&](auto& left, auto& right) {
    return rank(left) < rank(right);
  });
  return best == shared.end() ? nullptr : &modules_[best->first];
}

ModuleDifference compare(const ModuleRecord& module, const IndexedModule& nearest) {
  return Comparison(module, nearest).run();
}

bool ModuleDifference::is_only_data() const {
  return data && !functions && !attributes && !settings && !opaque && new_images.empty() &&
         kernels.changed.empty() && kernels.added.empty() && kernels.removed.empty();
}

std::string ModuleDifference::describe(size_t kernel_count) const {
  if (is_only_data()) return "only data differs; the code of every kernel is the same";
  std::vector<std::string> parts;
  const auto add_count = [&](size_t count, std::string_view one, std::string_view many) {
    if (count == 0) return;
    parts.push_back(fmt::format("{} of {} {}", count, counted(kernel_count, "kernel"),
                                count == 1 ? one : many));
  };
  add_count(kernels.changed.size(), "differs", "differ");
  add_count(kernels.added.size(), "is new", "are new");
  if (!kernels.removed.empty())
    parts.push_back(counted(kernels.removed.size(), "kernel") + " gone");
  if (!new_images.empty()) {
    parts.push_back("the baseline's module has no " + shorten(join(new_images, " or "), 100));
  }
  if (functions) parts.emplace_back("device functions differ");
  if (attributes) parts.emplace_back("launch attributes, relocations or symbols differ");
  if (data) parts.emplace_back("data differs");
  if (settings) parts.emplace_back("compile options or flags differ");
  if (opaque) parts.emplace_back("an image that has no canonical form differs");
  return parts.empty() ? "its images hold other sets of kernels" : join(parts, "; ");
}

}  // namespace cuwarden
