#include "alerts/state_folder.h"

#include <sys/statvfs.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <set>

#include "alerts/state_group.h"
#include "base/file.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kFormatVersion = 1;
constexpr off_t kReserveSize = 256 << 10;
constexpr uint64_t kSpaceLeftFree = 256 << 20;
constexpr size_t kMaxStoredFileSize = size_t{4} << 30;

constexpr std::string_view kSchema = R"(
CREATE TABLE alerts(
  id INTEGER PRIMARY KEY AUTOINCREMENT, workload TEXT, kind TEXT, mining INT, family TEXT,
  reason TEXT, path TEXT, first_seen INT, last_seen INT,
  count INT DEFAULT 0, denied INT DEFAULT 0, killed INT DEFAULT 0, unlisted INT DEFAULT 0,
  acknowledged_at INT DEFAULT 0, acknowledged_by TEXT DEFAULT '', note TEXT DEFAULT '');
CREATE INDEX alerts_by_family ON alerts(family);
CREATE TABLE alert_keys(key TEXT PRIMARY KEY, alert INT REFERENCES alerts ON DELETE CASCADE);
CREATE INDEX keys_by_alert ON alert_keys(alert);
CREATE TABLE modules(
  alert INT REFERENCES alerts ON DELETE CASCADE, digest TEXT, count INT, path TEXT, baseline TEXT,
  process TEXT, facts TEXT, UNIQUE(alert, digest));
CREATE INDEX modules_by_digest ON modules(digest);
CREATE TABLE processes(
  alert INT REFERENCES alerts ON DELETE CASCADE, key TEXT, facts TEXT, UNIQUE(alert, key));
CREATE TABLE evidence(digest TEXT PRIMARY KEY, alert INT, size INT);
CREATE INDEX evidence_by_alert ON evidence(alert, size);
CREATE TABLE baselines(digest TEXT, path TEXT, size INT, last_seen INT, UNIQUE(digest, path));
CREATE TABLE counters(name TEXT PRIMARY KEY, value INT);
)";

// Releases that do not know this table pass over it, and leave their alerts without a row in it.
constexpr std::string_view kOwnersTable = R"(
TABLE alert_owners(
  alert INTEGER PRIMARY KEY REFERENCES alerts ON DELETE CASCADE, owner TEXT, is_low INT,
  fingerprint TEXT)
)";

// Past RLIMIT_FSIZE a write should fail, not kill. The handler is left alone, as a command that is
// started meanwhile would inherit it.
class FileSizeSignalHeld {
 public:
  FileSizeSignalHeld() {
    sigemptyset(&held_);
    sigaddset(&held_, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &held_, &before_);
  }
  FileSizeSignalHeld(const FileSizeSignalHeld&) = delete;
  FileSizeSignalHeld& operator=(const FileSizeSignalHeld&) = delete;
  ~FileSizeSignalHeld() {
    const timespec no_wait{};
    sigtimedwait(&held_, nullptr, &no_wait);
    pthread_sigmask(SIG_SETMASK, &before_, nullptr);
  }

 private:
  sigset_t held_{};
  sigset_t before_{};
};

// Whoever owns a part of the store, or has put a link in its place, could read the evidence.
Status make_private(const std::string& path, mode_t type) {
  const int made =
      type == S_IFDIR ? mkdir(path.c_str(), 0700) : mknod(path.c_str(), S_IFREG | 0600, 0);
  struct stat status {};
  if ((made != 0 && errno != EEXIST) || lstat(path.c_str(), &status) != 0) {
    return system_error(path);
  }
  if ((status.st_mode & S_IFMT) != type) {
    return fail("{}: is not a plain {}", path, type == S_IFDIR ? "folder" : "file");
  }
  if (status.st_uid != geteuid()) {
    return fail("{}: belongs to another user; give each user a state folder", path);
  }
  (void)set_readers(path, readers_of(path));
  return Ok{};
}

Status make_folders(const fs::path& folder) {
  std::error_code ignored;
  if (fs::is_directory(folder, ignored)) return Ok{};
  if (folder.has_relative_path()) TRY(make_folders(folder.parent_path()));
  if (mkdir(folder.c_str(), 0700) == 0) return Ok{};
  const int number = errno;
  if (fs::is_directory(folder, ignored)) return Ok{};
  return system_error(folder.string(), number == EEXIST ? ENOTDIR : number);
}

Result<std::string> absolute_path(const std::string& folder) {
  if (folder.empty()) return fail("the name of the state folder is empty");
  std::error_code error;
  const fs::path path = fs::absolute(folder, error);
  if (error) return system_error(folder, error.value());
  return (path.has_filename() ? path : path.parent_path()).string();
}

Result<uint64_t> format_of(StateFolder& state) {
  const uint64_t version = TRY(state.database.number("PRAGMA user_version"));
  if (version <= kFormatVersion) return version;
  return Error{
      fmt::format(
          "{}: its alerts are in format {}, and this release knows format {}; upgrade cuwarden",
          state.path, version, kFormatVersion),
      EIO};
}

Result<bool> has_owners(StateFolder& state) {
  return TRY(state.database.number("SELECT 1 FROM sqlite_schema WHERE name = 'alert_owners'")) != 0;
}

Result<StateFolder> connect(const std::string& path, Waiting waiting) {
  return StateFolder{path, TRY(Database::open(path + "/alerts.db", waiting)),
                     DigestFolder(path + "/evidence"), DigestFolder(path + "/baselines")};
}

bool has_room(const std::string& folder, uint64_t size) {
  struct statvfs disk {};
  if (statvfs(folder.c_str(), &disk) != 0 || disk.f_blocks == 0) return true;
  const uint64_t margin = std::min<uint64_t>(kSpaceLeftFree, disk.f_blocks * disk.f_frsize / 8);
  return disk.f_bavail * disk.f_frsize >= size + margin;
}

}  // namespace

Result<std::string> default_state_folder() {
  const auto variable = [](const char* name) {
    const char* value = getenv(name);
    return std::string(value != nullptr ? value : "");
  };
  if (std::string named = variable("CUWARDEN_STATE"); !named.empty()) return named;
  if (geteuid() == 0) return std::string("/var/lib/cuwarden");
  if (const auto xdg = variable("XDG_STATE_HOME"); xdg.starts_with('/')) return xdg + "/cuwarden";
  if (const auto home = variable("HOME"); !home.empty()) return home + "/.local/state/cuwarden";
  return fail("there is no state folder, as HOME is not set; name one with --state");
}

Status make_private_folder(const std::string& path) {
  TRY(make_folders(fs::path(TRY(absolute_path(path))).parent_path()));
  return make_private(path, S_IFDIR);
}

Status make_private_file(const std::string& path) {
  return make_private(path, S_IFREG);
}

std::string DigestFolder::path_of(const Digest& digest) const {
  return folder_ + "/" + to_hex(bytes_of(digest));
}

Result<std::string> DigestFolder::read(const Digest& digest) const {
  const std::string path = path_of(digest);
  std::string bytes =
      TRY(read_all(TRY(open_regular_file(path)).get(), kMaxStoredFileSize).about(path));
  if (sha256(bytes) != digest) return fail("{}: it is damaged", path);
  return bytes;
}

// There is no fsync, as a job may be waiting. `read` notices what a power cut has torn.
Status DigestFolder::put(const Digest& digest, Bytes bytes) const {
  if (!has_room(folder_, bytes.size())) return system_error(folder_, ENOSPC);
  const std::string draft = folder_ + "/draft";
  const FileDescriptor file =
      TRY(open_file(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW, 0600));
  (void)set_readers(draft, readers_of(folder_));
  Status written = write_all(file.get(), bytes);
  if (written && rename(draft.c_str(), path_of(digest).c_str()) != 0) written = system_error(draft);
  if (!written) unlink(draft.c_str());
  return written;
}

void DigestFolder::remove(const Digest& digest) const {
  unlink(path_of(digest).c_str());
}

void DigestFolder::remove_all_but(const std::vector<std::string>& digests) const {
  const std::set<std::string> kept(digests.begin(), digests.end());
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    // Files of other names are not the store's.
    const std::string text = "sha256:" + file->path().filename().string();
    if (const auto digest = parse_digest(text); digest && !kept.contains(text)) remove(*digest);
  }
}

Result<StateFolder> StateFolder::create(const std::string& folder, Waiting waiting) {
  const std::string path = TRY(absolute_path(folder));
  TRY(make_folders(path));
  TRY(make_private_file(path + "/alerts.db"));
  StateFolder state = TRY(connect(path, waiting));
  const uint64_t version = TRY(format_of(state));
  TRY(make_private(state.evidence.folder(), S_IFDIR));
  TRY(make_private(state.baselines.folder(), S_IFDIR));
  const auto add_tables = [&]() -> Status {
    if (TRY(format_of(state)) == 0) {
      TRY(state.database.run_script(
          fmt::format("{} PRAGMA user_version = {}", kSchema, kFormatVersion)));
    }
    if (TRY(has_owners(state))) return Ok{};
    return state.database.run_script(fmt::format("CREATE {}", kOwnersTable));
  };
  if (version == 0 || !TRY(has_owners(state))) TRY(state.write(add_tables, waiting));
  state.restore_reserve();
  return state;
}

Result<std::optional<StateFolder>> StateFolder::open(const std::string& folder) {
  const std::string path = TRY(absolute_path(folder));
  if (access((path + "/alerts.db").c_str(), F_OK) != 0) {
    if (errno != ENOENT) return system_error(path);
    return std::optional<StateFolder>();
  }
  StateFolder state = TRY(connect(path, Waiting::kSomeSeconds));
  if (TRY(format_of(state)) == 0) return std::optional<StateFolder>();
  // A reader changes nothing.
  if (!TRY(has_owners(state)))
    TRY(state.database.run_script(fmt::format("CREATE TEMP {}", kOwnersTable)));
  return std::optional(std::move(state));
}

Result<std::string> StateFolder::set_aside(const std::string& folder) {
  const std::string path = TRY(absolute_path(folder));
  const std::string aside = fmt::format("{}/damaged-{}", path, time_text(now()));
  TRY(make_private(aside, S_IFDIR));
  // The database goes last. A new one beside the old evidence would delete that as unused.
  for (const char* name : {"/evidence", "/baselines", "/alerts.db-journal", "/alerts.db"}) {
    if (rename((path + name).c_str(), (aside + name).c_str()) != 0 && errno != ENOENT)
      return system_error(path + name);
  }
  return aside;
}

Status StateFolder::write(const std::function<Status()>& work, Waiting waiting) {
  const FileSizeSignalHeld held;
  Status written = database.transaction(work, waiting);
  if (written || !database.disk_failed() || unlink((path + "/reserve").c_str()) != 0)
    return written;
  return database.transaction(work, waiting);
}

void StateFolder::restore_reserve() const {
  if (!has_room(path, kReserveSize)) return;
  const FileSizeSignalHeld held;
  if (const auto file = open_file(path + "/reserve", O_WRONLY | O_CREAT | O_EXCL, 0600)) {
    posix_fallocate(file->get(), 0, kReserveSize);
  }
}

}  // namespace cuwarden
