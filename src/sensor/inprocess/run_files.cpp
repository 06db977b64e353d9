#include "sensor/inprocess/run_files.h"

#include <linux/capability.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "sensor/inprocess/library_image.h"

namespace cuwarden {
namespace {

constexpr std::string_view kLibraryName = "libcuwarden-sensor.so";
// So that the socket's path fits its 108 bytes.
constexpr size_t kMaxFolderSize = 80;

template <size_t kSize>
void fill(std::array<char, kSize>& field, std::string_view text) {
  text.copy(field.data(), kSize);
}

// Mapping it is the one test that sees noexec mounts and security modules alike.
Status check_executable(const std::string& path) {
  const FileDescriptor file = TRY(open_file(path, O_RDONLY));
  void* page = mmap(nullptr, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file.get(), 0);
  if (page == MAP_FAILED) return system_error("cannot run code from " + path);
  munmap(page, 1);
  return Ok{};
}

uint64_t own_capabilities() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  syscall(SYS_capget, &header, sets.data());
  return uint64_t{sets[1].permitted} << 32 | sets[0].permitted;
}

// Whether every user that the job can become may enter the folder.
bool stays_in_reach(const std::string& folder) {
  if ((own_capabilities() & 1U << CAP_SETUID) == 0) return true;
  std::error_code error;
  std::filesystem::path above;
  for (const auto& name : std::filesystem::canonical(folder, error)) {
    struct stat status {};
    above /= name;
    if (stat(above.c_str(), &status) != 0 || (status.st_mode & S_IXOTH) == 0) return false;
  }
  return !error;
}

}  // namespace

Result<std::unique_ptr<RunFiles>> RunFiles::create(protocol::Mode mode) {
  const char* preferred = getenv("TMPDIR");
  std::array<const char*, 5> folders = {
      preferred != nullptr && *preferred == '/' ? preferred : "/tmp", "/tmp", "/var/tmp",
      "/dev/shm", ""};
  std::stable_partition(folders.begin(), folders.end(), stays_in_reach);
  Error first_error;
  for (const char* folder : folders) {
    std::unique_ptr<RunFiles> files(new RunFiles);
    const Status ready = files->set_up(folder, mode);
    if (ready) return files;
    if (first_error.message.empty()) first_error = ready.error();
  }
  return fail("cannot set up the sensor ({}); set TMPDIR to a folder that can hold programs",
              first_error.message);
}

RunFiles::~RunFiles() {
  if (board_ != nullptr) munmap(board_, sizeof *board_);
  for (const std::string& path : to_remove_) unlink(path.c_str());
  if (!folder_.empty()) rmdir(folder_.c_str());
}

bool RunFiles::may_be_out_of_reach() const {
  return !stays_in_reach(folder_);
}

Status RunFiles::set_up(const std::string& parent_folder, protocol::Mode mode) {
  if (!parent_folder.empty()) TRY(make_folder(parent_folder));
  const AddedFile library = TRY(add_file(std::string(kLibraryName), sensor_library_image(), 0555));
  TRY(check_executable(library.paths[0]));

  // Children may change user, so the board is open to all, but under a name that others cannot
  // learn: the folder cannot be listed.
  board_name_ = "cuwarden-board-" + TRY(random_hex(16));
  const AddedFile board = TRY(add_file(board_name_, std::string(sizeof *board_, '\0'), 0666));
  void* mapped =
      mmap(nullptr, sizeof *board_, PROT_READ | PROT_WRITE, MAP_SHARED, held_.back().get(), 0);
  if (mapped == MAP_FAILED) return system_error(board.paths[0]);
  board_ = static_cast<protocol::Board*>(mapped);

  fill(sensor_secret_, TRY(random_hex(16)));
  fill(parent_secret_, TRY(random_hex(16)));
  board_->sensor_secret = sensor_secret_;
  board_->parent_secret = parent_secret_;
  board_->library_file = library.id;
  board_->board_file = board.id;
  board_->parent_capabilities = own_capabilities();
  for (size_t i = 0; i < board_->routes.size(); ++i) {
    fill(board_->routes.at(i).library, library.paths.at(i));
    fill(board_->routes.at(i).settings, fmt::format("{}={}{}", protocol::kSettingsVariable,
                                                    static_cast<char>(mode), board.paths.at(i)));
  }
  fill(board_->abstract_name, std::string(1, '\0') + "cuwarden-" + TRY(random_hex(8)));
  TRY(listen_on(board_->abstract_name));
  if (folder_.empty()) return Ok{};

  const std::string& socket_path = to_remove_.emplace_back(folder_ + "/socket");
  fill(board_->socket_path, socket_path);
  TRY(listen_on(board_->socket_path));
  if (chmod(socket_path.c_str(), 0666) != 0) return system_error(socket_path);
  return Ok{};
}

Status RunFiles::make_folder(const std::string& parent_folder) {
  // The loader splits LD_AUDIT at colons, and expands dollars. A quote would end it in a shell.
  if (parent_folder.size() > kMaxFolderSize ||
      parent_folder.find_first_of(":$'") != std::string::npos) {
    return fail("{}: the name is too long, or has one of :$' in it", parent_folder);
  }
  std::string folder = parent_folder + "/cuwarden-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return system_error(parent_folder);
  folder_ = folder;
  if (chmod(folder_.c_str(), 0711) != 0) return system_error(folder_);
  // systemd-tmpfiles leaves a locked folder alone, however long the job runs.
  flock(held_.emplace_back(TRY(open_file(folder_, O_RDONLY | O_DIRECTORY))).get(), LOCK_SH);
  return Ok{};
}

Result<RunFiles::AddedFile> RunFiles::add_file(const std::string& name, Bytes content,
                                               mode_t mode) {
  std::string path;
  if (folder_.empty()) {
    FileDescriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
    if (!file) return system_error("memfd_create");
    held_.push_back(std::move(file));
  } else {
    path = to_remove_.emplace_back(folder_ + "/" + name);
    held_.push_back(TRY(open_file(path, O_RDWR | O_CREAT | O_EXCL, mode)));
    if (fchmod(held_.back().get(), mode) != 0) return system_error(path);
  }
  const int fd = held_.back().get();
  const auto self = read_link("/proc/self");
  const std::string through_proc = self ? fmt::format("/proc/{}/fd/{}", *self, fd) : path;
  if (path.empty()) path = through_proc;
  TRY(write_all(fd, content).about(path));
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return system_error(path);
  return AddedFile{{path, through_proc}, {status.st_dev, status.st_ino}};
}

Status RunFiles::listen_on(const std::array<char, 108>& name) {
  FileDescriptor listener(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(address.sun_path, name.data(), name.size());
  if (!listener ||
      bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    return system_error("cannot listen on a Unix socket");
  }
  listeners_.push_back(std::move(listener));
  return Ok{};
}

std::vector<std::string> RunFiles::environment() const {
  const protocol::Route& route = board_->routes[0];
  const std::string tunables = std::string(protocol::kTunablesVariable) + "=";
  std::string_view old_tunables;
  const std::string settings = std::string(protocol::kSettingsVariable) + "=";
  const std::string audit = std::string(protocol::kAuditVariable) + "=";
  std::vector<std::string_view> auditors = {route.library.data()};
  const bool nested = getenv(std::string(protocol::kSettingsVariable).c_str()) != nullptr;
  std::vector<std::string> entries;
  for (char** next = environ; *next != nullptr; ++next) {
    std::string_view entry = *next;
    if (consume(entry, audit)) {
      for (const std::string_view other : split(entry, ":")) {
        // The sensor of an enclosing run would report each load to this one a second time.
        const bool is_sensor = other.ends_with(kLibraryName) || other.starts_with("/proc/");
        if (!nested || !is_sensor) auditors.push_back(other);
      }
    } else if (consume(entry, tunables)) {
      old_tunables = entry;
    } else if (!entry.starts_with(settings)) {
      entries.emplace_back(entry);
    }
  }
  entries.push_back(audit + join(auditors, ":"));
  entries.emplace_back(route.settings.data());
  // The last setting wins, so the user's own comes after.
  entries.push_back(fmt::format("{}{}={}{}{}", tunables, protocol::kTlsTunable,
                                protocol::kTlsReserve, old_tunables.empty() ? "" : ":",
                                old_tunables));
  return entries;
}

}  // namespace cuwarden
