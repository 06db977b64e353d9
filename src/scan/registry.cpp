#include "scan/registry.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/text.h"

namespace cuwarden {

RegistryPull::~RegistryPull() {
  if (!fifo_.empty()) unlink(fifo_.c_str());
}

Status RegistryPull::start(const std::string& reference) {
  // skopeo writes only to a pipe that has a name.
  std::error_code ignored;
  fifo_ = std::filesystem::temp_directory_path(ignored) / ("cuwarden-" + TRY(random_hex(8)));
  if (mkfifo(fifo_.c_str(), 0600) != 0) return system_error(fifo_);
  archive_ = TRY(open_file(fifo_, O_RDONLY | O_NONBLOCK));
  // It holds this end from the start, so reading ends when it does, whether or not it has written.
  const FileDescriptor output = TRY(open_file(fifo_, O_WRONLY));
  fcntl(archive_.get(), F_SETFL, 0);
  const std::string destination = "oci-archive:" + fifo_;
  complaints_ = FileDescriptor(memfd_create("skopeo", MFD_CLOEXEC));
  if (!complaints_) return system_error("memfd_create");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, complaints_.get(), STDERR_FILENO);
  const std::array<const char*, 7> arguments = {
      "skopeo", "copy", "--quiet", "--remove-signatures", reference.c_str(), destination.c_str(),
      nullptr};
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr,
                                 const_cast<char**>(arguments.data()), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == ENOENT) return fail("reading from a registry needs skopeo; install it");
  if (error != 0) return system_error("cannot run skopeo", error);
  return Ok{};
}

Status RegistryPull::finish() {
  // A tar file has padding after its last member, and skopeo fails if nobody takes it.
  std::array<char, 16 << 10> rest;
  while (read(archive_.get(), rest.data(), rest.size()) > 0) {
  }
  int status = 0;
  while (waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  if (status == 0) return Ok{};
  lseek(complaints_.get(), 0, SEEK_SET);
  const std::string complaints = TRY(read_all(complaints_.get(), 1 << 20));
  const auto lines = split(complaints, "\n");
  return fail("skopeo failed: {}",
              lines.empty() ? "it gave no reason" : shorten(lines.back(), 600));
}

}  // namespace cuwarden
