#include "scan/container_image.h"

#include "base/json_reader.h"
#include "base/text.h"
#include "scan/metadata.h"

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
    // What has no name follows the layer's end, where no container engine looks.
    if (path.empty()) continue;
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

// A part of a container image, with what its manifest says of it.
struct Descriptor {
  std::string path;
  std::string digest;
  std::optional<uint64_t> size;
  bool is_file_system = true;
  bool is_encrypted = false;
  std::string unpacked_digest;  // Only the manifest of `docker save` is checked by this.
};

// A container engine refuses a part that is not what the manifest says.
std::string mismatch(const Descriptor& expected, const Blob& blob) {
  if (expected.size && blob.size != expected.size)
    return fmt::format("has {}, but the manifest says {}", counted(blob.size, "byte"),
                       *expected.size);
  const std::string& unpacked = blob.unpacked_digest.empty() ? blob.digest : blob.unpacked_digest;
  for (const auto& [found, wanted] :
       {std::pair(blob.digest, expected.digest), {unpacked, expected.unpacked_digest}}) {
    if (!wanted.empty() && found != wanted)
      return fmt::format("does not have the digest that the manifest gives, {}", wanted);
  }
  return "";
}

class LayoutReader {
 public:
  LayoutReader(const Tree& tree, std::string_view folder, ContainerImages& found)
      : tree_(tree), folder_(folder), found_(found), first_(found.images.size()) {}

  void read() {
    // `docker save` writes both kinds, and an engine may read either.
    follows_docker_manifest_ = read_docker_manifest();
    if (find_node(tree_, folder_ + "oci-layout") != nullptr) {
      read_oci_layout();
    } else if (!follows_docker_manifest_) {
      read_skopeo_folder();
    }
    if (found_.images.size() == first_ + 1) found_.images.back().label.clear();
    if (!faults_.empty())
      found_.images.push_back({folder_, "", {}, {faults_.begin(), faults_.end()}});
  }

 private:
  // `docker save` links a layer that two images share.
  const Node* node_at(const std::string& relative) const {
    const std::string path = normal_path(folder_ + relative);
    const Node* node = find_node(tree_, path);
    if (node == nullptr || node->link_target.empty()) return node;
    return find_node(tree_, normal_path(std::string(folder_of(path)) + node->link_target));
  }

  std::string_view text_at(const std::string& relative) const {
    const Node* node = node_at(relative);
    return node != nullptr && node->text ? *node->text : std::string_view();
  }

  Descriptor descriptor_of(const JsonObject& entry) const {
    const std::string_view digest = entry.text("digest");
    const std::string_view type = entry.optional_text("mediaType");
    return {
        has_blobs_folder_ ? "blobs/" + join(split(digest, ":"), "/")
                          : std::string(digest.substr(digest.find(':') + 1)),
        std::string(digest), entry.has("size") ? std::optional(entry.number("size")) : std::nullopt,
        // Attestations, signatures and models are stored as layers too.
        type.empty() || type.find(".tar") != std::string_view::npos, type.ends_with("+encrypted")};
  }

  void check(std::string_view role, const Descriptor& part) {
    const Node* node = node_at(part.path);
    if (node == nullptr && follows_docker_manifest_) return;
    if (node != nullptr && (!node->blob || (part.digest.empty() && part.unpacked_digest.empty()))) {
      found_.unchecked.push_back(
          {folder_ + part.path,
           "it was read, but its digest could not be compared with a manifest"});
      return;
    }
    const std::string fault = node != nullptr ? mismatch(part, *node->blob) : "is missing";
    if (!fault.empty()) faults_.insert(fmt::format("the {} {} {}", role, part.path, fault));
  }

  bool read_docker_manifest() {
    JsonDocument document;
    const auto list = document.parse(fmt::format(R"({{"images":{}}})", text_at("manifest.json")));
    if (!list) return false;
    const std::vector<JsonObject> images = list->objects("images");
    for (const JsonObject& image : images) {
      if (!image.has("Config") || !image.has("Layers")) return false;
    }
    if (images.empty() || images.size() > kMaxManifests) return false;
    for (const JsonObject& image : images) read_docker_image(image);
    return true;
  }

  void read_docker_image(const JsonObject& image) {
    const std::string config(image.text("Config"));
    if (const std::string digest = digest_in_name(config); !digest.empty())
      check("configuration", {config, digest});
    JsonDocument document;
    const auto settings = document.parse(text_at(config));
    const std::vector<std::string> unpacked =
        settings ? settings->object("rootfs").texts("diff_ids") : std::vector<std::string>();
    std::vector<Descriptor> layers;
    for (const std::string& path : image.texts("Layers")) {
      const size_t index = layers.size();
      layers.push_back({.path = path,
                        .digest = digest_in_name(path),
                        .unpacked_digest = index < unpacked.size() ? unpacked[index] : ""});
    }
    const std::vector<std::string> tags = image.optional_texts("RepoTags");
    add_image(tags.empty() ? config : tags.front(), layers);
  }

  void read_skopeo_folder() {
    JsonDocument document;
    const auto manifest = document.parse(text_at("manifest.json"));
    has_blobs_folder_ = false;
    if (manifest && manifest->has("schemaVersion") && manifest->has("layers") &&
        node_at("version") != nullptr)
      read_oci_manifest("manifest.json", *manifest);
  }

  void read_oci_layout() {
    std::vector<Descriptor> manifests = {{"index.json"}};
    size_t top_level = 1;
    for (size_t next = 0; next < manifests.size(); ++next) {
      if (next == kMaxManifests) {
        faults_.insert(fmt::format("it has more than the limit of {} manifests", next));
        return;
      }
      const Descriptor listed = manifests[next];
      // A copy of one platform's image may still list the others in a nested index.
      if (node_at(listed.path) == nullptr && (next >= top_level || follows_docker_manifest_))
        continue;
      JsonDocument document;
      const auto manifest = document.parse(text_at(listed.path));
      if (!manifest) {
        faults_.insert(listed.path + " is missing or is not JSON");
        continue;
      }
      if (next != 0) check("manifest", listed);
      if (manifest->has("manifests")) {
        add_manifests(*manifest, manifests);
        if (next == 0) top_level = manifests.size();
      } else {
        read_oci_manifest(listed.path, *manifest);
      }
    }
    if (!has_manifest_ && !follows_docker_manifest_ && faults_.empty())
      faults_.insert("its index leads to no container image");
  }

  void add_manifests(const JsonObject& index, std::vector<Descriptor>& manifests) const {
    for (const JsonObject& entry : index.objects("manifests")) {
      Descriptor listed = descriptor_of(entry);
      const auto is_same = [&](const Descriptor& other) { return other.path == listed.path; };
      if (std::none_of(manifests.begin(), manifests.end(), is_same) &&
          manifests.size() <= kMaxManifests)
        manifests.push_back(std::move(listed));
    }
  }

  void read_oci_manifest(const std::string& path, const JsonObject& manifest) {
    has_manifest_ = true;
    if (manifest.has("config")) check("configuration", descriptor_of(manifest.object("config")));
    std::vector<Descriptor> layers;
    for (const JsonObject& entry : manifest.objects("layers")) {
      Descriptor layer = descriptor_of(entry);
      if (layer.is_file_system) {
        layers.push_back(std::move(layer));
      } else {
        check("layer", layer);
      }
    }
    const std::vector<const Node*> nodes = nodes_of(layers);
    if (follows_docker_manifest_ &&
        (stacks_.contains(nodes) || std::ranges::count(nodes, nullptr) != 0)) {
      for (const Descriptor& layer : layers) check("layer", layer);
    } else if (!layers.empty()) {
      add_image(std::string(file_name_of(path).substr(0, 12)), layers);
    }
  }

  std::vector<const Node*> nodes_of(const std::vector<Descriptor>& layers) const {
    std::vector<const Node*> nodes;
    nodes.reserve(layers.size());
    for (const Descriptor& layer : layers) nodes.push_back(node_at(layer.path));
    return nodes;
  }

  void add_image(std::string label, const std::vector<Descriptor>& layers) {
    if (layers.size() > kMaxLayers) {
      faults_.insert(fmt::format("it has more than the limit of {} layers", kMaxLayers));
      return;
    }
    stacks_.insert(nodes_of(layers));
    ContainerImage image{folder_, std::move(label), {}, {}};
    for (const Descriptor& part : layers) {
      check("layer", part);
      const Node* layer = node_at(part.path);
      if (layer == nullptr) continue;
      if (!layer->is_tar && !layer->is_blank && layer->faults.empty())
        image.faults.push_back("the layer " + part.path +
                               (part.is_encrypted ? " is encrypted" : " is not a tar file"));
      found_.layers.insert(layer);
      for (const std::string& fault : layer->faults)
        image.faults.push_back(fmt::format("the layer {}: {}", part.path, fault));
      if (layer->members) apply_layer(*layer->members, image.files);
    }
    found_.images.push_back(std::move(image));
  }

  const Tree& tree_;
  std::string folder_;
  ContainerImages& found_;
  size_t first_;
  std::set<std::string> faults_;
  std::set<std::vector<const Node*>> stacks_;  // The layers of each container image so far.
  // If so, what the OCI index lists may be there already, or may have been left out.
  bool follows_docker_manifest_ = false;
  bool has_blobs_folder_ = true;
  bool has_manifest_ = false;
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
