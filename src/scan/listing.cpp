#include "scan/listing.h"

#include "gpucode/other_vendors.h"
#include "scan/container_image.h"
#include "scan/folder_walk.h"
#include "scan/packages.h"

namespace cuwarden {
namespace {

// Hard links and shared layers can make one small archive appear any number of times.
constexpr uint64_t kMaxListed = 20'000'000;

class Lister {
 public:
  Lister(const ScanOptions& options, ScanResult& result) : options_(options), result_(result) {}

  // A layer's members and faults are listed with its container image.
  void list(const Node& node, const std::string& path, EnclosingPackage enclosing,
            bool is_layer = false) {
    if (node.package) enclosing = {*node.package};
    const Package& package = enclosing.package;
    for (const std::string& fault : node.faults) {
      if (!is_layer) result_.unread.push_back({path, fault});
    }
    if (!node.hard_link_target.empty())
      result_.unread.push_back({path, "it is a hard link to a file that is missing"});
    if (!node.unopened.empty()) result_.unopened.push_back({path, node.unopened});
    if (!node.other_vendor.empty())
      result_.other_vendors.push_back({path, not_checked_remark(node.other_vendor)});
    if (node.modules && spend(node.modules->size(), path)) {
      FileWithCode file{path, package, {node.modules->begin(), node.modules->end()}};
      std::stable_sort(
          file.modules.begin(), file.modules.end(),
          [](const auto& left, const auto& right) { return left.offset < right.offset; });
      result_.files.push_back(std::move(file));
    }
    if (node.generator) {
      GeneratorFile& generator = result_.generators.emplace_back(*node.generator);
      generator.path = path;
      generator.package = package;
    }
    if (node.members && !is_layer) list_tree(*node.members, path, !node.is_folder, enclosing);
  }

 private:
  void list_tree(const Tree& tree, const std::string& path, bool is_archive,
                 const EnclosingPackage& enclosing) {
    if (!spend(tree.size(), path)) return;
    const auto below = [&](std::string_view name) {
      if (name.ends_with('/')) name.remove_suffix(1);
      if (name.empty()) return path;
      return is_archive ? fmt::format("{}!/{}", path, name) : path_below(path, std::string(name));
    };
    const ContainerImages found = find_container_images(tree);
    for (const ContainerImage& image : found.images) {
      const std::string name = below(image.folder) + (image.label.empty() ? "" : "@" + image.label);
      for (const std::string& fault : image.faults) result_.unread.push_back({name, fault});
      list_tree(image.files, name, true, {});
    }
    for (const PathNote& layer : found.unchecked)
      result_.skipped.push_back({below(layer.path), layer.message});
    const PackageOwners owners(tree, enclosing);
    for (const auto& [name, node] : tree) {
      if (node->is_ordinary()) continue;
      if (found.layers.contains(node.get())) {
        list(*node, below(name), {}, true);
      } else if (is_excluded(options_, name) || is_excluded_as_shown(options_, below(name))) {
        ++result_.excluded;
      } else {
        list(*node, below(name), {owners.owner_of(name), owners.conda_paths()});
        if (node->digests) note_comparison(*node, below(name), owners.compare_with_records(name));
      }
    }
  }

  void note_comparison(const Node& node, const std::string& path,
                       const RecordComparison& comparison) {
    if (comparison.is_on_record && node.modules) ++result_.compared;
    if (comparison.differs_from)
      result_.altered.push_back({path, *comparison.differs_from, node.digests->sha256});
  }

  bool spend(uint64_t count, const std::string& path) {
    if (listed_ > kMaxListed) return false;
    listed_ += count;
    if (listed_ <= kMaxListed) return true;
    result_.unread.push_back(
        {path, fmt::format("it lists more than the limit of {} files and modules", kMaxListed)});
    return false;
  }

  const ScanOptions& options_;
  ScanResult& result_;
  uint64_t listed_ = 0;
};

}  // namespace

void list_node(const Node& node, const std::string& path, const ScanOptions& options,
               ScanResult& result) {
  Lister(options, result).list(node, path, {});
}

}  // namespace cuwarden
