#pragma once

#include "scan/tree.h"

namespace cuwarden {

bool is_package_metadata(std::string_view path);
// Whether pip, conda or Python would take the file for a zip file.
bool is_named_as_package(std::string_view path);

// What pip recorded of a package. Its paths start at the folder that has its .dist-info.
struct WheelRecord {
  Package package;
  std::map<std::string, std::string> hashes;
};
std::optional<WheelRecord> parse_wheel_record(std::string_view path, std::string_view text);

// What a folder or an archive is part of.
struct EnclosingPackage {
  Package package;
  // The text of info/paths.json, which a .conda file keeps in another archive than the files.
  const std::string* conda_paths = nullptr;
};

struct RecordComparison {
  bool is_on_record = false;  // With a digest of a kind that could be compared.
  std::optional<Package> differs_from;
};

// Which package each file with GPU code belongs to, by the records of pip, conda and dpkg, and
// whether the file is still what they recorded.
class PackageOwners {
 public:
  // `enclosing` owns what no record claims.
  PackageOwners(const Tree& tree, const EnclosingPackage& enclosing);

  const Package& owner_of(const std::string& path) const;
  RecordComparison compare_with_records(const std::string& path) const;
  // For the archives in this tree.
  const std::string* conda_paths() const { return conda_paths_; }

 private:
  struct Claim {
    Package package;
    bool is_by_pip = false;
    std::optional<bool> matches;  // Missing if nothing was compared.
  };

  void read_wheel_record(std::string_view path, std::string_view text);
  void read_conda_record(std::string_view path, std::string_view text);
  void read_conda_index(const Tree& tree);
  void read_conda_package_paths(std::string_view text);
  void read_deb_control();
  void read_dpkg_status(std::string_view path, std::string_view text);
  void read_dpkg_files(const std::string& root, const std::string& stem, const Package& package);
  // Gives nothing for a file without GPU code. A package has one claim on a file.
  Claim* claim(const std::string& path, const Package& package, bool is_by_pip = false);
  const PackageHashes* digests_of(const std::string& path) const;

  const Tree& tree_;
  Package enclosing_;
  const std::string* conda_paths_ = nullptr;
  std::map<std::string, std::vector<Claim>> claims_;  // The last is the owner's.
};

}  // namespace cuwarden
