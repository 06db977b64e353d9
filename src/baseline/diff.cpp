#include "baseline/diff.h"

#include <unordered_map>

#include "baseline/kernel_index.h"

namespace cuwarden {
namespace {

// One package in one baseline.
struct Side {
  std::set<std::string> versions;
  std::map<Digest, const ModuleRecord*> modules;
};

std::map<std::string, Side> by_package(const Baseline& baseline) {
  std::map<std::string, Side> sides;
  for (const auto& [digest, record] : baseline.modules) {
    // That is the approval of a file, and no module.
    if (record.is_digest_only() && baseline.header.has_altered_file(digest)) continue;
    // `learn --append` sees a package's modules again, without knowing the package.
    const bool is_packaged =
        std::any_of(record.sources.begin(), record.sources.end(),
                    [](const Source& source) { return !source.package.empty(); });
    // An approval of a scanned module only adds a record to it.
    const bool is_scanned = std::ranges::count(record.sources, kScanned, &Source::how) != 0;
    for (const Source& source : record.sources) {
      if (is_packaged && source.package.empty()) continue;
      if (!is_packaged && is_scanned && source.how == kApproved) continue;
      Side& side = sides[group_of(source)];
      side.modules.emplace(digest, &record);
      if (!source.version.empty()) side.versions.insert(source.version);
    }
  }
  return sides;
}

// Files that only one side has may be the same ones under new names, so they are compared together.
void join_renamed_files(std::map<std::string, Side>& before, std::map<std::string, Side>& after) {
  const auto unpaired = [](const auto& sides, const auto& others) {
    std::vector<std::string> names;
    for (const auto& [name, side] : sides) {
      if (side.versions.empty() && !name.starts_with('(') && !others.contains(name))
        names.push_back(name);
    }
    return names;
  };
  const auto gather = [](auto& sides, const std::vector<std::string>& names) {
    for (const std::string& name : names)
      sides["(other files)"].modules.merge(sides.extract(name).mapped().modules);
  };
  const std::vector<std::string> gone = unpaired(before, after);
  const std::vector<std::string> added = unpaired(after, before);
  if (gone.empty() || added.empty()) return;
  gather(before, gone);
  gather(after, added);
}

template <class T>
Changes<T> changes_between(const std::set<T>& before, const std::set<T>& after) {
  Changes<T> changes;
  std::set_difference(after.begin(), after.end(), before.begin(), before.end(),
                      std::back_inserter(changes.added));
  std::set_difference(before.begin(), before.end(), after.begin(), after.end(),
                      std::back_inserter(changes.removed));
  return changes;
}

// Where a scan met a generator makes no difference to what is trusted.
Changes<Approval> generator_changes(const std::set<Approval>& before,
                                    const std::set<Approval>& after) {
  const auto was_scanned_in = [](const std::set<Approval>& other) {
    return [&other](const Approval& generator) {
      return generator.second.how == kScanned &&
             std::any_of(other.begin(), other.end(), [&](const Approval& twin) {
               return twin.first == generator.first && twin.second.how == kScanned;
             });
    };
  };
  Changes<Approval> changes = changes_between(before, after);
  std::erase_if(changes.added, was_scanned_in(before));
  std::erase_if(changes.removed, was_scanned_in(after));
  return changes;
}

PackageDiff::Modules compare_modules(const Side& before, const Side& after) {
  KernelIndex index;
  std::unordered_multimap<Digest, std::pair<const ImageIdentity*, Digest>, DigestHash> images;
  std::set<Digest> without_successor;
  for (const auto& [digest, record] : before.modules) {
    if (!after.modules.contains(digest)) without_successor.insert(digest);
    index.add({digest, record, record->detail});
    for (const ImageIdentity& image : record->images) {
      for (const Digest& code : image.code_digests())
        images.emplace(code, std::pair(&image, digest));
    }
  }
  index.finish();

  PackageDiff::Modules counts;
  for (const auto& [digest, record] : after.modules) {
    if (before.modules.contains(digest)) {
      ++counts.same;
      continue;
    }
    std::vector<Digest> predecessors;
    const auto is_vouched_for = [&](const ImageIdentity& image) {
      const size_t found = predecessors.size();
      for (const Digest& code : image.code_digests()) {
        for (auto [old, end] = images.equal_range(code); old != end; ++old) {
          if (vouches_for(*old->second.first, image)) predecessors.push_back(old->second.second);
        }
      }
      return predecessors.size() > found;
    };
    if (!record->images.empty() &&
        std::all_of(record->images.begin(), record->images.end(), is_vouched_for)) {
      ++counts.equivalent;
    } else if (const IndexedModule* nearest = index.nearest(*record)) {
      predecessors = {nearest->digest};
      if (compare(*record, *nearest).is_only_data()) ++counts.only_data;
    } else {
      ++counts.added;
      continue;
    }
    ++counts.replaced;
    for (const Digest& predecessor : predecessors) without_successor.erase(predecessor);
  }
  counts.removed = without_successor.size();
  return counts;
}

// Kernel name, to the sort of image ("sm_90 cubin"), to digests.
using KernelForms = std::map<std::string, std::set<uint64_t>>;

struct KernelTable {
  std::map<std::string_view, KernelForms> kernels;
  std::set<std::string> archs;

  explicit KernelTable(const Side& side) {
    for (const auto& [digest, record] : side.modules) {
      std::vector<KernelForms*> forms;
      forms.reserve(record->detail.names.size());
      for (const std::string& name : record->detail.names) forms.push_back(&kernels[name]);
      for (size_t i = 0; i < record->images.size(); ++i) {
        const std::string sort = record->images[i].arch + " " + record->images[i].kind;
        archs.insert(record->images[i].arch);
        for (const KernelRecord& kernel : record->detail.images[i].kernels) {
          (*forms[kernel.name])[sort].insert(kernel.digest);
        }
      }
    }
  }
};

bool is_same_kernel(const KernelForms& before, const KernelForms& after) {
  bool compared = false;
  for (const auto& [sort, digests] : after) {
    const auto old = before.find(sort);
    if (old == before.end()) continue;
    if (old->second != digests) return false;
    compared = true;
  }
  return compared;
}

void compare_kernels(const KernelTable& before, const KernelTable& after, PackageDiff& diff) {
  for (const auto& [name, forms] : after.kernels) {
    const auto old = before.kernels.find(name);
    if (old == before.kernels.end()) {
      diff.kernels.added.emplace_back(name);
    } else if (is_same_kernel(old->second, forms)) {
      ++diff.kernels.same;
    } else {
      diff.kernels.changed.emplace_back(name);
    }
  }
  for (const auto& [name, forms] : before.kernels) {
    if (!after.kernels.contains(name)) diff.kernels.removed.emplace_back(name);
  }
  if (before.archs.empty() || after.archs.empty()) return;
  Changes<std::string> archs = changes_between(before.archs, after.archs);
  diff.added_archs = std::move(archs.added);
  diff.removed_archs = std::move(archs.removed);
}

std::set<Approval> approvals_of(const Baseline& baseline) {
  std::set<Approval> approvals;
  for (const auto& [digest, record] : baseline.modules) {
    for (const Source& source : record.sources) {
      if (source.how == kApproved) approvals.emplace(digest, source);
    }
  }
  return approvals;
}

}  // namespace

std::string group_of(const Source& source) {
  if (!source.package.empty()) return source.package;
  if (source.how == kApproved) return "(approved)";
  if (source.path.empty()) return "(built at run time)";
  const std::string name = source.path.substr(source.path.rfind('/') + 1);
  const bool is_library = name.ends_with(".so") || name.find(".so.") != std::string::npos;
  return is_library ? name.substr(0, name.find('.')) + ".so" : name;
}

bool BaselineDiff::is_empty() const {
  return same_modules && approvals.added.empty() && approvals.removed.empty() &&
         generators.added.empty() && generators.removed.empty() && revocations.added.empty() &&
         revocations.removed.empty();
}

BaselineDiff diff_baselines(const Baseline& before, const Baseline& after) {
  std::map<std::string, Side> old_sides = by_package(before);
  std::map<std::string, Side> new_sides = by_package(after);
  join_renamed_files(old_sides, new_sides);
  for (const auto& [name, side] : old_sides) new_sides.try_emplace(name);

  BaselineDiff diff;
  diff.same_modules = std::equal(
      before.modules.begin(), before.modules.end(), after.modules.begin(), after.modules.end(),
      [](const auto& left, const auto& right) { return left.first == right.first; });
  for (const auto& [name, new_side] : new_sides) {
    const Side& old_side = old_sides[name];
    PackageDiff& package = diff.packages.emplace_back();
    package.name = name;
    package.old_versions = old_side.versions;
    package.new_versions = new_side.versions;
    package.modules = compare_modules(old_side, new_side);
    compare_kernels(KernelTable(old_side), KernelTable(new_side), package);
  }
  diff.approvals = changes_between(approvals_of(before), approvals_of(after));
  diff.generators = generator_changes(before.header.generators, after.header.generators);
  diff.revocations = changes_between(before.revocations, after.revocations);
  return diff;
}

}  // namespace cuwarden
