#include "base/file.h"

#include <poll.h>
#include <sys/random.h>
#include <unistd.h>

#include <climits>
#include <system_error>

#include "base/sha256.h"

namespace cuwarden {

FileDescriptor::~FileDescriptor() {
  // The analyser takes a TRY that returns early to destroy the variable that it was to initialise.
  if (fd_ >= 0) close(fd_);  // NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult)
}

std::string error_text(int number) {
  return std::generic_category().message(number);
}

Error system_error(std::string_view what, int number) {
  if (what.empty()) return fail("a file name is empty");
  return {fmt::format("{}: {}", what, error_text(number)), number};
}

Result<FileDescriptor> open_file(const std::string& path, int flags, mode_t mode) {
  FileDescriptor file(open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (!file) return system_error(path);
  return file;
}

Result<FileDescriptor> open_regular_file(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return system_error(path);
  if (S_ISDIR(status.st_mode)) return fail("{}: is a folder, not a file", path);
  if (!S_ISREG(status.st_mode)) return fail("{}: is not a regular file", path);
  return open_file(path, O_RDONLY | O_NONBLOCK);
}

Result<std::string> read_all(int fd, size_t limit) {
  struct stat status {};
  const size_t expected = fstat(fd, &status) == 0 ? status.st_size : 0;
  if (expected > limit) return fail("larger than the limit of {} bytes", limit);
  std::string content(expected + 4096, '\0');
  size_t filled = 0;
  while (true) {
    if (filled == content.size()) content.resize(2 * filled);
    const ssize_t count = read(fd, content.data() + filled, content.size() - filled);
    if (count == 0) break;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return Error{error_text(errno)};
    filled += count;
    if (filled > limit) return fail("larger than the limit of {} bytes", limit);
  }
  content.resize(filled);
  return content;
}

Result<std::string> read_file(const std::string& path, size_t limit) {
  const FileDescriptor file = TRY(open_file(path, O_RDONLY));
  return read_all(file.get(), limit).about(path);
}

Result<std::string> read_link(const std::string& path) {
  std::string target(PATH_MAX, '\0');
  const ssize_t size = readlink(path.c_str(), target.data(), target.size());
  if (size < 0) return system_error(path);
  target.resize(size);
  return target;
}

std::string stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return "none ";
  return fmt::format("{} {} {} {} {} ", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

Status write_all(int fd, Bytes bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      // A workload can switch a stream that it shares with us to non-blocking.
      pollfd writable{fd, POLLOUT, 0};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return Error{error_text(errno)};
    }
  }
  return Ok{};
}

Result<std::string> random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  if (getrandom(random.data(), bytes, 0) != static_cast<ssize_t>(bytes)) {
    return system_error("cannot get random bytes");
  }
  return to_hex(random);
}

}  // namespace cuwarden
