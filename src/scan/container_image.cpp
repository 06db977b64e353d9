#include "scan/container_image.h"

#include "base/json_reader.h"
#include "base/text.h"

namespace cuwarden {
namespace {

// An index can list other indexes, and hostile ones can do so in circles.
constexpr size_t kMaxManifests = 256;
constexpr size_t kMaxLayers = 1024;

void erase_below(Tree& tree, const std::string& folder) {
  auto entry = tree.lower_bound(folder);
  while (entry != tree.end() && entry->first.starts_with(folder)) entry = tree.erase(entry);
}

// As the OCI image specification has it: deletions concern only the layers below.
void apply_layer(const Tree& members, Tree& files) {
  Tree layer;
  for (const auto& [path, node] : members) {
    // A hard link can lead into a layer below.
    const auto [first, last] = files.equal_range(node->hard_link_target);
    const bool links_below = !node->hard_link_target.empty() && first != last;
    layer.emplace_hint(layer.end(), path, links_below ? std::prev(last)->second : node);
  }
  for (const auto& [path, node] : layer) {
    const std::string folder(folder_of(path));
    std::string_view name = file_name_of(path);
    if (name == ".wh..wh..opq") {
      erase_below(files, folder);
      continue;
    }
    const bool deletes = consume(name, ".wh.");
    const std::string target = folder + std::string(name);
    files.erase(target);
    if (deletes || !node->is_folder) erase_below(files, target + "/");
  }
  for (const auto& entry : layer) {
    if (!file_name_of(entry.first).starts_with(".wh.") || entry.second->modules)
      files.insert(entry);
  }
}

bool is_archive(const Node& layer) {
  if (!layer.members) return layer.is_blank;
  // Compressed data that is no archive has one member, without a name.
  const Node* unnamed = find_node(*layer.members, "");
  return unnamed == nullptr || unnamed->is_folder;
}

class LayoutReader {
 public:
  LayoutReader(const Tree& tree, std::string_view folder, ContainerImages& found)
      : tree_(tree), folder_(folder), found_(found), first_(found.images.size()) {}

  void read() {
    if (!read_docker_manifest() && find_node(tree_, folder_ + "oci-layout") != nullptr)
      read_oci_layout();
    if (found_.images.size() == first_ + 1) found_.images.back().label.clear();
  }

 private:
  // `docker save` links a layer that two images share.
  const Node* node_at(const std::string& relative) const {
    const std::string path = normal_path(folder_ + relative);
    const Node* node = find_node(tree_, path);
    if (node == nullptr || node->link_target.empty()) return node;
    return find_node(tree_, normal_path(std::string(folder_of(path)) + node->link_target));
  }

  static std::string blob_path(std::string_view digest) {
    return "blobs/" + join(split(digest, ":"), "/");
  }

  bool read_docker_manifest() {
    const Node* manifest = node_at("manifest.json");
    if (manifest == nullptr || !manifest->text) return false;
    JsonDocument document;
    const auto list = document.parse(R"({"images":)" + *manifest->text + "}");
    if (!list) return false;
    const std::vector<JsonObject> images = list->objects("images");
    for (const JsonObject& image : images) {
      if (!image.has("Config") || !image.has("Layers")) return false;
    }
    if (images.empty() || images.size() > kMaxManifests) return false;
    for (const JsonObject& image : images) {
      const std::vector<std::string> tags = image.optional_texts("RepoTags");
      add_image(tags.empty() ? std::string(image.text("Config")) : tags.front(),
                image.texts("Layers"));
    }
    return true;
  }

  void read_oci_layout() {
    std::vector<std::string> manifests = {"index.json"};
    for (size_t next = 0; next < manifests.size(); ++next) {
      if (next == kMaxManifests)
        return add_fault(fmt::format("it has more than the limit of {} manifests", next));
      const std::string path = manifests[next];
      const Node* node = node_at(path);
      // A copy of one platform's image may still list the others in a nested index.
      if (node == nullptr && next >= top_level_) continue;
      JsonDocument document;
      const auto manifest = document.parse(node != nullptr ? node->text.value_or("") : "");
      if (!manifest) {
        add_fault(path + " is missing or is not JSON");
      } else if (manifest->has("manifests")) {
        for (const JsonObject& entry : manifest->objects("manifests")) {
          const std::string listed = blob_path(entry.text("digest"));
          if (std::find(manifests.begin(), manifests.end(), listed) == manifests.end() &&
              manifests.size() <= kMaxManifests) {
            manifests.push_back(listed);
          }
        }
        if (next == 0) top_level_ = manifests.size();
      } else {
        read_oci_manifest(path, *manifest);
      }
    }
    if (found_.images.size() == first_) add_fault("its index leads to no container image");
  }

  void read_oci_manifest(const std::string& path, const JsonObject& manifest) {
    std::vector<std::string> layers;
    for (const JsonObject& layer : manifest.objects("layers")) {
      // Attestations and signatures are stored as layers too.
      if (layer.optional_text("mediaType").ends_with("json")) continue;
      layers.push_back(blob_path(layer.text("digest")));
    }
    if (!layers.empty()) add_image(std::string(file_name_of(path).substr(0, 12)), layers);
  }

  void add_image(std::string label, const std::vector<std::string>& layers) {
    if (layers.size() > kMaxLayers)
      return add_fault(fmt::format("it has more than the limit of {} layers", kMaxLayers));
    ContainerImage image{folder_, std::move(label), {}, {}};
    for (const std::string& path : layers) {
      const Node* layer = node_at(path);
      if (layer == nullptr || !is_archive(*layer)) {
        image.faults.push_back("the layer " + path + " is missing, or is not a tar file");
        continue;
      }
      found_.layers.insert(layer);
      for (const std::string& fault : layer->faults)
        image.faults.push_back(fmt::format("the layer {}: {}", path, fault));
      if (layer->members) apply_layer(*layer->members, image.files);
    }
    found_.images.push_back(std::move(image));
  }

  void add_fault(std::string fault) {
    found_.images.push_back({folder_, "", {}, {std::move(fault)}});
  }

  const Tree& tree_;
  std::string folder_;
  ContainerImages& found_;
  size_t first_;
  size_t top_level_ = 1;
};

}  // namespace

ContainerImages find_container_images(const Tree& tree) {
  std::set<std::string_view> folders;
  for (const auto& [path, node] : tree) {
    const std::string_view name = file_name_of(path);
    if (name == "manifest.json" || name == "oci-layout") folders.insert(folder_of(path));
  }
  ContainerImages found;
  for (const std::string_view folder : folders) LayoutReader(tree, folder, found).read();
  return found;
}

}  // namespace cuwarden
