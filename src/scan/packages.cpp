#include "scan/packages.h"

#include "base/json_reader.h"
#include "base/text.h"
#include "scan/package_hashes.h"

namespace cuwarden {
namespace {

constexpr std::string_view kWheelRecord = ".dist-info/RECORD";
constexpr std::string_view kCondaFolder = "conda-meta/";
constexpr std::string_view kCondaIndex = "info/index.json";
constexpr std::string_view kCondaPaths = "info/paths.json";
constexpr std::string_view kDebControl = "control";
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

// A line of RECORD is "path,hash,size", and only the path can hold a comma.
std::string_view hash_field(std::string_view line) {
  line = line.substr(0, line.rfind(','));
  const auto unquoted = split(line.substr(line.rfind(',') + 1), "\"");
  return unquoted.empty() ? "" : unquoted.front();
}

const std::string* text_at(const Tree& tree, const std::string& path) {
  const Node* node = find_node(tree, path);
  return node != nullptr && node->text ? &*node->text : nullptr;
}

// conda writes the environment's prefix into some files as it installs them. `sha256` is from
// before that, and `sha256_in_prefix` from after.
std::optional<bool> matches_installed_conda_file(const JsonObject& entry,
                                                 const PackageHashes& file) {
  const std::string hex = to_hex(bytes_of(file.sha256));
  const std::string_view packed = entry.optional_text("sha256");
  const std::string_view installed = entry.optional_text("sha256_in_prefix");
  if (hex == packed || hex == installed) return true;
  if (installed.empty() && (packed.empty() || entry.has("prefix_placeholder"))) return std::nullopt;
  return false;
}

Package conda_package(const JsonObject& record) {
  return {std::string(record.text("name")), std::string(record.text("version"))};
}

}  // namespace

bool is_package_metadata(std::string_view path) {
  return path.ends_with(kWheelRecord) || is_conda_record(path) || path == kCondaIndex ||
         path == kCondaPaths || path == kDebControl || path.ends_with(kDpkgStatus) ||
         (folder_of(path).ends_with(kDpkgLists) &&
          (path.ends_with(".list") || path.ends_with(".md5sums")));
}

bool is_named_as_package(std::string_view path) {
  return path.ends_with(".whl") || path.ends_with(".conda") || path.ends_with(".pyz");
}

std::optional<WheelRecord> parse_wheel_record(std::string_view path, std::string_view text) {
  const std::string stem = without_ending(path, kWheelRecord.size());
  const std::string_view name = file_name_of(stem);
  const size_t dash = name.rfind('-');
  if (dash == std::string_view::npos) return std::nullopt;
  WheelRecord record{{python_name(name.substr(0, dash)), std::string(name.substr(dash + 1))}};
  for (const std::string_view line : split(text, "\r\n"))
    record.hashes[first_field(line)] = hash_field(line);
  return record;
}

PackageOwners::PackageOwners(const Tree& tree, const EnclosingPackage& enclosing)
    : tree_(tree), enclosing_(enclosing.package) {
  read_conda_index(tree);
  read_deb_control();
  if (const std::string* paths = conda_paths_ != nullptr ? conda_paths_ : enclosing.conda_paths)
    read_conda_package_paths(*paths);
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
  const auto found = claims_.find(path);
  return found != claims_.end() ? found->second.back().package : enclosing_;
}

RecordComparison PackageOwners::compare_with_records(const std::string& path) const {
  RecordComparison comparison;
  const auto found = claims_.find(path);
  if (found == claims_.end()) return comparison;
  const std::vector<Claim>& claims = found->second;
  for (const Claim& claim : claims) {
    // conda and dpkg strip and patch what pip has built, and leave its record as it was.
    if (!claim.matches || (claim.is_by_pip && !claims.back().is_by_pip)) continue;
    comparison.is_on_record = true;
    // A layer that is copied over another leaves an earlier version's record behind. But a package
    // that overwrites another's file is no excuse, whatever its own record says.
    const auto excuses = [&](const Claim& other) {
      return other.package.name == claim.package.name && other.matches.value_or(false);
    };
    if (std::none_of(claims.begin(), claims.end(), excuses))
      comparison.differs_from = claim.package;
  }
  return comparison;
}

PackageOwners::Claim* PackageOwners::claim(const std::string& path, const Package& package,
                                           bool is_by_pip) {
  const std::string normal = normal_path(path);
  const Node* node = find_node(tree_, normal);
  if (node == nullptr || !(node->modules || node->generator)) return nullptr;
  std::vector<Claim>& claims = claims_[normal];
  if (claims.empty() || claims.back().package != package || claims.back().is_by_pip != is_by_pip)
    claims.push_back({package, is_by_pip, std::nullopt});
  return &claims.back();
}

const PackageHashes* PackageOwners::digests_of(const std::string& path) const {
  const Node* node = find_node(tree_, normal_path(path));
  return node != nullptr ? node->digests.get() : nullptr;
}

void PackageOwners::read_wheel_record(std::string_view path, std::string_view text) {
  const std::optional<WheelRecord> record = parse_wheel_record(path, text);
  if (!record) return;
  const std::string root(folder_of(without_ending(path, kWheelRecord.size())));
  for (const auto& [file, hash] : record->hashes) {
    Claim* claimed = claim(root + file, record->package, true);
    if (const PackageHashes* digests = claimed != nullptr ? digests_of(root + file) : nullptr)
      claimed->matches = matches_wheel_hash(hash, *digests);
  }
}

void PackageOwners::read_conda_record(std::string_view path, std::string_view text) {
  JsonDocument document;
  const auto record = document.parse(text);
  if (!record) return;
  const std::string root = without_ending(folder_of(path), kCondaFolder.size());
  const Package package = conda_package(*record);
  for (const std::string& file : record->optional_texts("files")) claim(root + file, package);
  if (!record->has("paths_data")) return;
  for (const JsonObject& entry : record->object("paths_data").objects("paths")) {
    const std::string file = root + std::string(entry.text("_path"));
    if (const PackageHashes* digests = digests_of(file))
      claim(file, package)->matches = matches_installed_conda_file(entry, *digests);
  }
}

// A conda package is one package. The newer kind keeps its index in an archive of its own.
void PackageOwners::read_conda_index(const Tree& tree) {
  for (const auto& [path, node] : tree) {
    if (node->members && path.starts_with("info-") && path.ends_with(".tar.zst"))
      read_conda_index(*node->members);
  }
  const std::string* index = text_at(tree, std::string(kCondaIndex));
  if (index == nullptr) return;
  JsonDocument document;
  if (const auto record = document.parse(*index)) enclosing_ = conda_package(*record);
  conda_paths_ = text_at(tree, std::string(kCondaPaths));
}

void PackageOwners::read_conda_package_paths(std::string_view text) {
  const auto is_hashed = [](const auto& entry) { return entry.second->digests != nullptr; };
  if (std::none_of(tree_.begin(), tree_.end(), is_hashed)) return;
  JsonDocument document;
  const auto record = document.parse(text);
  if (!record) return;
  for (const JsonObject& entry : record->objects("paths")) {
    const std::string file(entry.text("_path"));
    const PackageHashes* digests = digests_of(file);
    if (digests != nullptr && entry.has("sha256"))
      claim(file, enclosing_)->matches = entry.text("sha256") == to_hex(bytes_of(digests->sha256));
  }
}

// A .deb file is one package, which it describes in an archive of its own.
void PackageOwners::read_deb_control() {
  const auto archive = tree_.lower_bound("control.tar");
  if (archive == tree_.end() || !archive->first.starts_with("control.tar") ||
      !archive->second->members)
    return;
  const std::string* control = text_at(*archive->second->members, std::string(kDebControl));
  if (control == nullptr) return;
  for (std::string_view line : split(*control, "\n")) {
    if (consume(line, "Package: ")) enclosing_.name = line;
    if (consume(line, "Version: ")) enclosing_.version = line;
  }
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
      for (const std::string& suffix : {std::string(), ":" + architecture})
        read_dpkg_files(root, fmt::format("{}{}{}{}", root, kDpkgLists, name, suffix), package);
    }
  }
}

void PackageOwners::read_dpkg_files(const std::string& root, const std::string& stem,
                                    const Package& package) {
  const std::string* list = text_at(tree_, stem + ".list");
  if (list == nullptr) return;
  // dpkg takes a file off the list, but not out of the sums, when another package replaces it.
  std::map<std::string, Claim*> hashed;
  for (const std::string_view file : split(*list, "\n")) {
    const std::string path = root + std::string(file);
    Claim* claimed = claim(path, package);
    if (claimed != nullptr && digests_of(path) != nullptr) hashed[normal_path(path)] = claimed;
  }
  const std::string* sums = text_at(tree_, stem + ".md5sums");
  if (sums == nullptr || hashed.empty()) return;
  for (const std::string_view line : split(*sums, "\n")) {
    const size_t gap = line.find("  ");
    if (gap == std::string_view::npos) continue;
    const auto file = hashed.find(normal_path(root + std::string(line.substr(gap + 2))));
    if (file == hashed.end()) continue;
    if (const std::string& md5 = digests_of(file->first)->md5; !md5.empty())
      file->second->matches = md5 == line.substr(0, gap);
  }
}

}  // namespace cuwarden
