#include "baseline/comparison.h"

#include "base/text.h"

namespace cuwarden {
namespace {

template <class T>
void sort_unique(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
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

bool has_settings_of(const ImageIdentity& trusted, const ImageIdentity& image) {
  // A bare cubin is compiled already and names its own architecture, so no entry bears on it.
  if (!image.settings && image.kind == kCubinKind) return true;
  return trusted.arch == image.arch && trusted.settings == image.settings;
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
    const std::vector<std::string> expected = expected_names();
    std::set_difference(expected.begin(), expected.end(), names.begin(), names.end(),
                        std::back_inserter(result_.kernels.removed));
    sort_unique(result_.kernels.changed);
    sort_unique(result_.new_images);
    return std::move(result_);
  }

 private:
  // A kernel that the old module has only for other architectures is not missing from this one.
  std::vector<std::string> expected_names() const {
    std::set<std::pair<std::string_view, std::string_view>> sorts;
    for (const ImageIdentity& image : module_.images) sorts.emplace(image.kind, image.arch);
    std::set<std::string_view> names;
    for (size_t old = 0; old < old_images_.size(); ++old) {
      if (!sorts.contains({old_images_[old].kind, old_images_[old].arch})) continue;
      for (const KernelRecord& kernel : nearest_.detail.images[old].kernels)
        names.insert(nearest_.detail.names[kernel.name]);
    }
    return {names.begin(), names.end()};
  }

  // The old image of the same sort that has most of these kernels.
  std::optional<size_t> counterpart(const ImageIdentity& image,
                                    const KernelsByName& kernels) const {
    std::optional<size_t> best;
    size_t best_score = 0;
    for (size_t old = 0; old < old_images_.size(); ++old) {
      if (old_images_[old].kind != image.kind || old_images_[old].arch != image.arch) continue;
      size_t score = old_images_[old].has_code_of(image) ? 2 : 1;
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
    if (image.has_code_of(old_images_[*old])) {
      result_.settings = true;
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
    if (!has_settings_of(old_images_[*old], image)) result_.settings = true;
    compare_parts(module_.detail.images[index].parts, nearest_.detail.images[*old].parts);
  }

  // Of images that differ, but whose kernels do not.
  void compare_parts(const ImageParts& parts, const ImageParts& old_parts) {
    if (parts.instructions == 0 || old_parts.instructions == 0) {
      result_.opaque = true;
    } else if (parts.instructions != old_parts.instructions) {
      if (!parts.functions || !old_parts.functions) {
        result_.functions_or_order = true;
      } else {
        (parts.functions == old_parts.functions ? result_.order : result_.functions) = true;
      }
    } else if (parts.attributes != old_parts.attributes) {
      result_.attributes = true;
    } else if (parts.directives && old_parts.directives &&
               parts.directives != old_parts.directives) {
      result_.directives = true;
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
  return trusted.has_code_of(image) && trusted.kind == image.kind &&
         has_settings_of(trusted, image);
}

ModuleDifference compare(const ModuleRecord& module, const IndexedModule& nearest) {
  return Comparison(module, nearest).run();
}

bool ModuleDifference::is_only_data() const {
  return data && !functions && !order && !functions_or_order && !attributes && !directives &&
         !settings && !opaque && new_images.empty() && kernels.changed.empty() &&
         kernels.added.empty() && kernels.removed.empty();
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
  if (order)
    parts.emplace_back("the same code is in a different order, so the data was not compared");
  if (functions_or_order) {
    parts.emplace_back(
        "the order of the kernels or a device function differs (the baseline is too old to tell "
        "which)");
  }
  if (directives) parts.emplace_back("the PTX version, a directive or a declaration differs");
  if (attributes) parts.emplace_back("launch attributes, relocations or symbols differ");
  if (data) parts.emplace_back("data differs");
  if (settings) parts.emplace_back("compile options or flags differ");
  if (opaque) parts.emplace_back("an image differs that can only be compared byte for byte");
  return parts.empty() ? "the same kernels are divided differently among the images"
                       : join(parts, "; ");
}

}  // namespace cuwarden
