#include "sensor/inprocess/run_files.h"

#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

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

}  // namespace

Result<std::unique_ptr<RunFiles>> RunFiles::create() {
  const char* preferred = getenv("TMPDIR");
  Error first_error;
  for (const char* folder : {preferred != nullptr && *preferred == '/' ? preferred : "/tmp", "/tmp",
                             "/var/tmp", "/dev/shm", ""}) {
    std::unique_ptr<RunFiles> files(new RunFiles);
    const Status ready = files->set_up(folder);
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

Status RunFiles::set_up(const std::string& parent_folder) {
  if (!parent_folder.empty()) TRY(make_folder(parent_folder));
  library_path_ = TRY(add_file(std::string(kLibraryName), sensor_library_image(), 0555));
  TRY(check_executable(library_path_));

  // Children may change user, so the board is open to all, but under a name that others cannot
  // learn: the folder cannot be listed.
  board_name_ = "cuwarden-board-" + TRY(random_hex(16));
  board_path_ = TRY(add_file(board_name_, std::string(sizeof *board_, '\0'), 0666));
  void* mapped =
      mmap(nullptr, sizeof *board_, PROT_READ | PROT_WRITE, MAP_SHARED, held_.back().get(), 0);
  if (mapped == MAP_FAILED) return system_error(board_path_);
  board_ = static_cast<protocol::Board*>(mapped);

  fill(sensor_secret_, TRY(random_hex(16)));
  fill(parent_secret_, TRY(random_hex(16)));
  board_->sensor_secret = sensor_secret_;
  board_->parent_secret = parent_secret_;
  fill(board_->library_path, library_path_);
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
  // The loader splits LD_AUDIT at colons, and expands dollars.
  if (parent_folder.size() > kMaxFolderSize ||
      parent_folder.find_first_of(":$") != std::string::npos) {
    return fail("{}: the name is too long, or has ':' or '$' in it", parent_folder);
  }
  std::string folder = parent_folder + "/cuwarden-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return system_error(parent_folder);
  folder_ = folder;
  if (chmod(folder_.c_str(), 0711) != 0) return system_error(folder_);
  // systemd-tmpfiles leaves a locked folder alone, however long the job runs.
  flock(held_.emplace_back(TRY(open_file(folder_, O_RDONLY | O_DIRECTORY))).get(), LOCK_SH);
  return Ok{};
}

Result<std::string> RunFiles::add_file(const std::string& name, Bytes content, mode_t mode) {
  std::string path;
  if (folder_.empty()) {
    FileDescriptor file(memfd_create(name.c_str(), MFD_CLOEXEC));
    if (!file) return system_error("memfd_create");
    path = fmt::format("/proc/{}/fd/{}", TRY(read_link("/proc/self")), file.get());
    held_.push_back(std::move(file));
  } else {
    path = to_remove_.emplace_back(folder_ + "/" + name);
    held_.push_back(TRY(open_file(path, O_RDWR | O_CREAT | O_EXCL, mode)));
    if (fchmod(held_.back().get(), mode) != 0) return system_error(path);
  }
  TRY(write_all(held_.back().get(), content).about(path));
  return path;
}

Status RunFiles::listen_on(const std::array<char, 108>& name) {
  FileDescriptor listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{AF_UNIX, {}};
  std::memcpy(address.sun_path, name.data(), name.size());
  if (!listener ||
      bind(listener.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    return system_error("cannot listen on a Unix socket");
  }
  listeners_.push_back(std::move(listener));
  return Ok{};
}

std::vector<std::string> RunFiles::environment(protocol::Mode mode) const {
  const std::string settings = std::string(protocol::kSettingsVariable) + "=";
  const std::string audit = std::string(protocol::kAuditVariable) + "=";
  std::vector<std::string_view> auditors = {library_path_};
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
    } else if (!entry.starts_with(settings)) {
      entries.emplace_back(entry);
    }
  }
  entries.push_back(audit + join(auditors, ":"));
  entries.push_back(settings + static_cast<char>(mode) + board_path_);
  return entries;
}

}  // namespace cuwarden
