#include "output/sarif_file.h"

#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/atomic_file.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

fs::path resolved(const std::string& path) {
  std::error_code error;
  const fs::path canonical = fs::weakly_canonical(fs::absolute(path, error), error);
  return error ? fs::path(path) : canonical;
}

bool is_same_file(const std::string& left, const std::string& right) {
  std::error_code ignored;
  return fs::equivalent(left, right, ignored) || resolved(left) == resolved(right);
}

bool lies_in(const std::string& path, const std::string& folder) {
  const fs::path relative = resolved(path).lexically_relative(resolved(folder));
  return !relative.empty() && *relative.begin() != "..";
}

// A log names its schema at its start.
bool holds_other_than_sarif(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  const auto file = open_regular_file(path);
  std::array<char, 512> start{};
  const ssize_t size = file ? read(file->get(), start.data(), start.size()) : -1;
  if (size <= 0) return size < 0;
  const std::string_view text(start.data(), size);
  return !text.starts_with('{') || text.find("sarif") == std::string_view::npos;
}

}  // namespace

Result<SarifFile> SarifFile::choose(const std::string& path,
                                    const std::vector<std::string>& inputs) {
  if (path == "-") return SarifFile(path);
  if (path.empty()) return fail("--sarif needs the name of a file, or - for standard output");
  for (const std::string& input : inputs) {
    if (is_same_file(path, input == "-" ? "/dev/stdin" : input))
      return fail("--sarif would overwrite the input {}; name another file", input);
    if (lies_in(path, input) && holds_other_than_sarif(path))
      return fail("--sarif would overwrite {} in the input {}; name another file", path, input);
  }
  // Replacing the file behind a stream would cut off whoever else writes to that.
  if (is_same_file(path, "/dev/stdout")) return SarifFile("-");
  if (is_same_file(path, "/dev/stderr"))
    return fail("--sarif would overwrite standard error; name another file");
  return SarifFile(path);
}

Status SarifFile::write(std::string_view log) const {
  if (is_standard_output())
    return write_all(STDOUT_FILENO, log).about("cannot write to standard output");
  Status written = write_atomically(path_, log);
  std::error_code ignored;
  if (!written && fs::is_regular_file(path_, ignored)) fs::remove(resolved(path_), ignored);
  return written;
}

}  // namespace cuwarden
