#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace cuwarden {

struct SarifLocation {
  std::string uri;
  // The rest of the path: "!/inner.so" for "outer.whl!/inner.so". It lacks the outer name, which
  // often holds a version or a tag that changes with each run.
  std::string inner_path;
  bool is_file_itself = false;
};

// Turns the paths of a scan into files that a service can show.
class SarifLocator {
 public:
  // Paths are relative to `root`, as are the URIs of files below it. `fallback` stands for whatever
  // is no file, such as a registry's container image: GitHub refuses other schemes than file.
  SarifLocator(const std::filesystem::path& root, const std::string& fallback);

  SarifLocation locate(std::string_view path) const;

 private:
  std::string uri_of(const std::filesystem::path& file) const;

  std::filesystem::path root_;
  std::string fallback_uri_;
};

}  // namespace cuwarden
