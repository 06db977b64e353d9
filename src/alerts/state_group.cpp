#include "alerts/state_group.h"

#include <grp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <vector>

#include "base/file.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

// An empty file, whose own group is the record. The folder's mode cannot be that, since a user's
// folder may be open to a group for other reasons.
constexpr std::string_view kRecordName = "state-group";
// These also match SQLite's journals, and the files of each `--cgroup`.
constexpr std::array<std::string_view, 7> kSharedPrefixes = {
    "alerts.db", "inventory.db", "evidence", "baselines", "on-duty", "node.key", "status"};

bool is_shared(const fs::path& path) {
  const std::string name = path.filename();
  return std::ranges::any_of(kSharedPrefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

std::optional<gid_t> recorded_group(const fs::path& folder) {
  struct stat record {};
  if (lstat((folder / kRecordName).c_str(), &record) != 0 || !S_ISREG(record.st_mode) ||
      record.st_uid != geteuid() || (record.st_mode & S_IRGRP) == 0)
    return std::nullopt;
  return record.st_gid;
}

Status join_group(gid_t group) {
  if (group == getegid() || group_member(group) != 0) return Ok{};
  std::vector<gid_t> groups(std::max(0, getgroups(0, nullptr)));
  if (getgroups(static_cast<int>(groups.size()), groups.data()) < 0)
    return system_error("getgroups");
  groups.push_back(group);
  if (setgroups(groups.size(), groups.data()) == 0) return Ok{};
  return system_error(fmt::format("cannot join group {}, which takes CAP_SETGID", group));
}

// The rights of others stay, as the folder may be older than the store and hold more.
Status set_group_of_folder(const std::string& folder, std::optional<gid_t> group) {
  struct stat status {};
  if (stat(folder.c_str(), &status) != 0) return system_error(folder);
  const mode_t rights = group ? S_IRGRP | S_IXGRP : (status.st_mode & S_IRWXO) << 3;
  if (chmod(folder.c_str(), (status.st_mode & ALLPERMS & ~S_IRWXG) | rights) != 0 ||
      chown(folder.c_str(), -1, group.value_or(getegid())) != 0)
    return system_error(folder);
  return Ok{};
}

Result<std::vector<fs::path>> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error))
    paths.push_back(entry->path());
  if (error) return system_error(folder.native(), error.value());
  return paths;
}

Status set_readers_of_contents(const std::string& folder, std::optional<gid_t> group) {
  std::vector<fs::path> paths;
  for (const fs::path& path : TRY(entries_of(folder))) {
    if (!is_shared(path)) continue;
    paths.push_back(path);
    std::error_code ignored;
    if (!fs::is_directory(fs::symlink_status(path, ignored))) continue;
    const std::vector<fs::path> files = TRY(entries_of(path));
    paths.insert(paths.end(), files.begin(), files.end());
  }
  Status outcome = Ok{};
  for (const fs::path& path : paths) {
    // Journals and evidence come and go meanwhile.
    if (Status set = set_readers(path, group); !set && set.error().number != ENOENT)
      outcome = std::move(set);
  }
  return outcome;
}

}  // namespace

Status set_state_group(const std::string& folder, std::optional<gid_t> group) {
  if (!group && !recorded_group(folder)) return Ok{};
  const std::string record = fs::path(folder) / kRecordName;
  if (group) {
    TRY(join_group(*group));
    if (mknod(record.c_str(), S_IFREG | 0600, 0) != 0 && errno != EEXIST)
      return system_error(record);
    TRY(set_readers(record, group));
  }
  // The record goes only once the folder is closed, so that a crash leaves the next start this
  // work.
  TRY(set_group_of_folder(folder, group));
  if (!group && unlink(record.c_str()) != 0) return system_error(record);
  return set_readers_of_contents(folder, group);
}

std::optional<gid_t> readers_of(const std::string& path) {
  return is_shared(path) ? recorded_group(fs::path(path).parent_path()) : std::nullopt;
}

Status set_readers(const std::string& path, std::optional<gid_t> group) {
  struct stat status {};
  if (lstat(path.c_str(), &status) != 0) return system_error(path);
  const bool is_folder = S_ISDIR(status.st_mode);
  if (!is_folder && !S_ISREG(status.st_mode)) return fail("{}: is not a plain file", path);
  Status outcome = Ok{};
  if (group && status.st_gid != *group && lchown(path.c_str(), -1, *group) != 0)
    outcome = system_error(path);
  mode_t mode = status.st_mode & S_IRWXU;
  if (group && outcome) mode |= is_folder ? S_IRGRP | S_IXGRP : S_IRGRP;
  if (mode != (status.st_mode & ACCESSPERMS) && chmod(path.c_str(), mode) != 0)
    return system_error(path);
  return outcome;
}

}  // namespace cuwarden
