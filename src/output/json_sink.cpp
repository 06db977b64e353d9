#include "output/json_sink.h"

#include <unistd.h>

namespace cuwarden {
namespace {

constexpr std::chrono::milliseconds kRotationLookInterval(1);

Result<FileDescriptor> open_for_appending(const std::string& path) {
  return open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
}

}  // namespace

Result<std::shared_ptr<Sink>> JsonSink::open(const std::string& path, Encoder encode,
                                             Rotation rotation) {
  // A stream is shared, not opened anew, so that the command's output and ours keep their places.
  const int stream = path == "-" || path == "/dev/stdout" ? STDOUT_FILENO
                     : path == "/dev/stderr"              ? STDERR_FILENO
                                                          : -1;
  if (stream >= 0) {
    FileDescriptor shared(fcntl(stream, F_DUPFD_CLOEXEC, 3));
    if (!shared) return system_error(path);
    return {
        std::make_shared<JsonSink>(std::move(shared), path, std::move(encode), Rotation::kIgnore)};
  }
  auto file = open_for_appending(path);
  // One that follows rotation makes the file once there is room.
  if (!file && !(rotation == Rotation::kFollow && is_disk_full(file.error()))) return file.error();
  return {std::make_shared<JsonSink>(file ? std::move(*file) : FileDescriptor(), path,
                                     std::move(encode), rotation)};
}

void JsonSink::follow_rotation() {
  const auto time = std::chrono::steady_clock::now();
  if (time < next_look_) return;
  next_look_ = time + kRotationLookInterval;
  struct stat named {};
  struct stat opened {};
  if (stat(name_.c_str(), &named) == 0 && fstat(file_.get(), &opened) == 0 &&
      named.st_dev == opened.st_dev && named.st_ino == opened.st_ino) {
    return;
  }
  // Until a new one can be made, the old one is better than none.
  if (auto file = open_for_appending(name_)) {
    file_ = std::move(*file);
    line_cut_short_ = false;
  }
}

Status JsonSink::write(const Event& event) {
  if (rotation_ == Rotation::kFollow) follow_rotation();
  if (!file_) return system_error("cannot write events to " + name_, ENOSPC);
  // After a full disk, the next event must not be glued to half of the last.
  const std::string line = (line_cut_short_ ? "\n" : "") + encode_(event);
  Status written = write_all(file_.get(), line);
  line_cut_short_ = !written;
  return std::move(written).about("cannot write events to " + name_);
}

}  // namespace cuwarden
