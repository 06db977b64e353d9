#include "scan/packages.h"

#include "base/json_reader.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr std::string_view kWheelRecord = ".dist-info/RECORD";
constexpr std::string_view kCondaFolder = "conda-meta/";
constexpr std::string_view kCondaIndex = "info/index.json";
constexpr std::string_view kDpkgStatus = "var/lib/dpkg/status";
constexpr std::string_view kDpkgLists = "var/lib/dpkg/info/";

bool is_conda_record(std::string_view path) {
  return folder_of(path).ends_with(kCondaFolder) && path.ends_with(".json");
}

std::string without_ending(std::string_view path, size_t size) {
  return std::string(path.substr(0, path.size() - size));
}

// As pip compares names, so that nvidia_cublas and nvidia-cublas are one package.
std::string python_name(std::string_view name) {
  std::string normal = join(split(name, "-_."), "-");
  for (char& c : normal) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return normal;
}

// The first field of a line of CSV.
std::string first_field(std::string_view line) {
  if (!consume(line, "\"")) return std::string(line.substr(0, line.find(',')));
  std::string field;
  for (; !line.empty(); line.remove_prefix(1)) {
    if (consume(line, "\"") && !line.starts_with('"')) break;
    field += line[0];
  }
  return field;
}

Package conda_package(const JsonObject& record) {
  return {std::string(record.text("name")), std::string(record.text("version"))};
}

}  // namespace

bool is_package_metadata(std::string_view path) {
  return path.ends_with(kWheelRecord) || is_conda_record(path) || path == kCondaIndex ||
         path.ends_with(kDpkgStatus) ||
         (folder_of(path).ends_with(kDpkgLists) && path.ends_with(".list"));
}

PackageOwners::PackageOwners(const Tree& tree, Package enclosing)
    : tree_(tree), enclosing_(std::move(enclosing)) {
  read_conda_index(tree);
  // conda and dpkg install Python packages too, and then know better than pip's record does.
  for (const auto& [path, node] : tree) {
    if (node->text && path.ends_with(kWheelRecord) && enclosing_.name.empty())
      read_wheel_record(path, *node->text);
  }
  for (const auto& [path, node] : tree) {
    if (node->text && is_conda_record(path)) read_conda_record(path, *node->text);
    if (node->text && path.ends_with(kDpkgStatus)) read_dpkg_status(path, *node->text);
  }
}

const Package& PackageOwners::owner_of(const std::string& path) const {
  const auto found = owners_.find(path);
  return found != owners_.end() ? found->second : enclosing_;
}

void PackageOwners::claim(const std::string& path, const Package& package) {
  const std::string normal = normal_path(path);
  const Node* node = find_node(tree_, normal);
  if (node != nullptr && (node->modules || node->generator)) owners_[normal] = package;
}

void PackageOwners::read_wheel_record(std::string_view path, std::string_view text) {
  const std::string stem = without_ending(path, kWheelRecord.size());
  const std::string_view name = file_name_of(stem);
  const size_t dash = name.rfind('-');
  if (dash == std::string_view::npos) return;
  const Package package{python_name(name.substr(0, dash)), std::string(name.substr(dash + 1))};
  const std::string root(folder_of(stem));
  for (const std::string_view line : split(text, "\r\n")) claim(root + first_field(line), package);
}

void PackageOwners::read_conda_record(std::string_view path, std::string_view text) {
  JsonDocument document;
  const auto record = document.parse(text);
  if (!record) return;
  const std::string root = without_ending(folder_of(path), kCondaFolder.size());
  const Package package = conda_package(*record);
  for (const std::string& file : record->optional_texts("files")) claim(root + file, package);
}

// A conda package is one package. The newer kind keeps its index in an archive of its own.
void PackageOwners::read_conda_index(const Tree& tree) {
  for (const auto& [path, node] : tree) {
    if (node->members && path.starts_with("info-") && path.ends_with(".tar.zst"))
      read_conda_index(*node->members);
  }
  const Node* index = find_node(tree, std::string(kCondaIndex));
  if (index == nullptr || !index->text) return;
  JsonDocument document;
  if (const auto record = document.parse(*index->text)) enclosing_ = conda_package(*record);
}

void PackageOwners::read_dpkg_status(std::string_view path, std::string_view text) {
  const std::string root = without_ending(path, kDpkgStatus.size());
  std::string name;
  std::string architecture;
  for (std::string_view line : split(text, "\n")) {
    if (consume(line, "Package: ")) {
      name = line;
    } else if (consume(line, "Architecture: ")) {
      architecture = line;
    } else if (consume(line, "Version: ")) {
      const Package package{name, std::string(line)};
      for (const std::string& suffix : {std::string(), ":" + architecture}) {
        const Node* list =
            find_node(tree_, fmt::format("{}{}{}{}.list", root, kDpkgLists, name, suffix));
        if (list == nullptr || !list->text) continue;
        for (const std::string_view file : split(*list->text, "\n"))
          claim(root + std::string(file), package);
      }
    }
  }
}

}  // namespace cuwarden
