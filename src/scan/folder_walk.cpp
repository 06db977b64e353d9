#include "scan/folder_walk.h"

#include <dirent.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <filesystem>
#include <set>

#include "gpucode/embedded.h"
#include "platform/mapped_file.h"
#include "scan/metadata.h"
#include "unpack/watchdog.h"
#include "unpack/wrapping.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

bool is_kernel_interface(const std::string& folder) {
  struct statfs system {};
  return statfs(folder.c_str(), &system) == 0 &&
         (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC);
}

// Every virtualenv links to its interpreter, which is no reason to call a scan incomplete.
bool may_hold_code(const std::string& path) {
  std::error_code ignored;
  if (is_kernel_interface(path)) return false;
  if (!fs::is_regular_file(path, ignored)) return fs::is_directory(path, ignored);
  const auto file = MappedFile::open(path);
  if (!file) return true;
  const Watchdog watchdog;
  const WatchedFile watched(path);
  return !why_code_may_be_hidden(file->bytes()).empty() || !find_modules(file->bytes()).empty();
}

// Sorted, so that it is always the same one of two ways into a folder that is taken.
Result<std::set<std::string>> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(path.c_str()), closedir);
  if (!folder) return Error{error_text(errno)};
  std::set<std::string> names;
  while (true) {
    errno = 0;
    const dirent* entry = readdir(folder.get());
    if (entry == nullptr) break;
    names.insert(entry->d_name);
  }
  if (errno != 0) return Error{error_text(errno)};
  names.erase(".");
  names.erase("..");
  return names;
}

class Walk {
 public:
  Walk(const std::string& root, const ScanOptions& options, Tree& tree,
       std::vector<FileToScan>& files, ScanResult& remarks)
      : root_(root), options_(options), tree_(tree), files_(files), remarks_(remarks) {
    std::error_code ignored;
    real_root_ = fs::canonical(root, ignored) / "";
  }

  void run() {
    for (folders_.emplace_back(); !folders_.empty(); folders_.pop_front()) enter(folders_.front());
  }

 private:
  void enter(const std::string& relative) {
    const std::string path = relative.empty() ? root_ : path_below(root_, relative);
    struct stat status {};
    if (stat(path.c_str(), &status) == 0 &&
        !entered_.emplace(status.st_dev, status.st_ino).second) {
      return skip(path, "it leads to a folder that is scanned already");
    }
    if (is_kernel_interface(path)) return skip(path, "it is an interface of the kernel");
    const auto names = list_folder(path);
    if (!names) return remarks_.unread.push_back({path, names.error().message});
    has_manifest_ = names->contains("manifest.json");
    for (const std::string& name : *names) visit(path_below(relative, name));
  }

  void visit(const std::string& relative) {
    const std::string path = path_below(root_, relative);
    if (is_excluded_here(path, relative)) {
      ++remarks_.excluded;
      return;
    }
    struct stat status {};
    if (lstat(path.c_str(), &status) != 0)
      return remarks_.unread.push_back({path, error_text(errno)});
    if (S_ISLNK(status.st_mode) && !should_follow(path, relative, status)) return;
    if (S_ISDIR(status.st_mode)) {
      folders_.push_back(relative);
    } else if (S_ISREG(status.st_mode)) {
      Node* node = add_node(relative);
      if (is_image_part(relative, has_manifest_)) node->blob = std::make_unique<Blob>();
      files_.push_back({path, relative, node});
    } else {
      skip(path, S_ISFIFO(status.st_mode)   ? "it is a FIFO"
                 : S_ISSOCK(status.st_mode) ? "it is a socket"
                                            : "it is a device");
    }
  }

  // Folders above the root count only in a pattern that spells them out from the start.
  bool is_excluded_here(const std::string& path, const std::string& relative) const {
    const auto spells_out = [&](const std::string& pattern) {
      return pattern.starts_with(path_below(root_, "")) &&
             fnmatch(pattern.c_str(), path.c_str(), 0) == 0;
    };
    return (is_excluded(options_, relative) && !is_image_part(relative, has_manifest_)) ||
           (root_ != "." &&
            std::any_of(options_.excludes.begin(), options_.excludes.end(), spells_out));
  }

  // If so, `status` becomes that of the link's target.
  bool should_follow(const std::string& path, const std::string& relative, struct stat& status) {
    const auto target = read_link(path);
    if (!target) return false;
    std::error_code error;
    // In a root file system an absolute link means a file of that system, not of this machine.
    const bool stays_in_root =
        target->starts_with('/') && fs::exists(fs::symlink_status(real_root_ + *target, error));
    const std::string real = fs::canonical(path, error) / "";
    if (stays_in_root && !options_.follow_links) return false;
    if (error == std::errc::too_many_symbolic_link_levels) {
      skip(path, "it is a loop of links");
    } else if (error) {
      if (error == std::errc::permission_denied)
        skip(path, "it is a link that cannot be followed: " + error.message());
    } else if ((fs::canonical(fs::path(path).parent_path() / ".", error) / "")
                   .string()
                   .starts_with(real)) {
      skip(path, "it is a link that loops back to a folder above it");
    } else if (real.starts_with(real_root_)) {
      add_node(relative)->link_target = *target;
    } else if (options_.follow_links) {
      return stat(path.c_str(), &status) == 0;
    } else if (may_hold_code(path)) {
      remarks_.unread.push_back(
          {path, "it links to " + *target + ", outside the folder; --follow-links scans that too"});
    }
    return false;
  }

  Node* add_node(const std::string& relative) {
    return tree_.emplace(relative, std::make_shared<Node>())->second.get();
  }

  void skip(const std::string& path, std::string why) {
    remarks_.skipped.push_back({path, std::move(why)});
  }

  const std::string& root_;
  const ScanOptions& options_;
  Tree& tree_;
  std::vector<FileToScan>& files_;
  ScanResult& remarks_;
  std::string real_root_;
  bool has_manifest_ = false;  // In the folder that is being listed.
  std::deque<std::string> folders_;
  std::set<std::pair<dev_t, ino_t>> entered_;
};

}  // namespace

std::string path_below(const std::string& folder, const std::string& name) {
  if (folder.empty() || folder == ".") return name;
  return folder.ends_with('/') ? folder + name : folder + "/" + name;
}

void walk_folder(const std::string& root, const ScanOptions& options, Tree& tree,
                 std::vector<FileToScan>& files, ScanResult& remarks) {
  Walk(root, options, tree, files, remarks).run();
}

}  // namespace cuwarden
