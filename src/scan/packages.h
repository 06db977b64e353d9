#pragma once

#include "scan/tree.h"

namespace cuwarden {

bool is_package_metadata(std::string_view path);

// Which package each file with GPU code belongs to, by the records of pip, conda and dpkg.
class PackageOwners {
 public:
  // `enclosing` owns what no record claims.
  PackageOwners(const Tree& tree, Package enclosing);

  const Package& owner_of(const std::string& path) const;

 private:
  void read_wheel_record(std::string_view path, std::string_view text);
  void read_conda_record(std::string_view path, std::string_view text);
  void read_dpkg_status(std::string_view path, std::string_view text);
  void read_conda_index(const Tree& tree);
  void claim(const std::string& path, const Package& package);

  const Tree& tree_;
  Package enclosing_;
  std::map<std::string, Package> owners_;
};

}  // namespace cuwarden
