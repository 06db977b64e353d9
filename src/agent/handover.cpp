#include "agent/handover.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <chrono>

#include "model/fingerprint.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

constexpr char kOnDuty = 'D';
constexpr char kTakeOver = 'T';
constexpr char kMuted = 'M';
constexpr std::chrono::milliseconds kAnswerLimit = std::chrono::seconds(10);

// A socket's path may have only 107 bytes, so it leads through the open folder.
Result<FileDescriptor> socket_at(const Post& post, decltype(connect)* join) {
  const FileDescriptor folder = TRY(open_file(post.state_folder, O_PATH | O_DIRECTORY));
  sockaddr_un address{AF_UNIX, {}};
  (own_descriptor_path(folder.get()) + "/" + post.name_of("handover"))
      .copy(address.sun_path, sizeof address.sun_path - 1);
  FileDescriptor line(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!line || join(line.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return system_error(post.state_folder);
  return line;
}

std::optional<pid_t> peer_of_same_user(const FileDescriptor& line) {
  const auto peer = peer_of(line.get());
  if (!peer || peer->uid != geteuid()) return std::nullopt;
  return peer->pid;
}

bool say(const FileDescriptor& line, char word) {
  return send(line.get(), &word, 1, MSG_NOSIGNAL) == 1;
}

bool has_news(const FileDescriptor& line, std::chrono::milliseconds limit = {}) {
  pollfd wait{line.get(), POLLIN, 0};
  return poll(&wait, 1, static_cast<int>(limit.count())) > 0;
}

bool hears(const FileDescriptor& line, char expected) {
  char word = 0;
  return has_news(line, kAnswerLimit) && read(line.get(), &word, 1) == 1 && word == expected;
}

}  // namespace

std::string Post::name_of(std::string_view kind) const {
  if (cgroup.empty()) return std::string(kind);
  return fmt::format("{}-{}", kind, key_of({cgroup}));
}

std::optional<Predecessor> Predecessor::find(const Post& post) {
  auto line = socket_at(post, connect);
  if (!line || !peer_of_same_user(*line) || !hears(*line, kOnDuty)) return std::nullopt;
  return Predecessor(std::move(*line));
}

bool Predecessor::relieve() {
  return say(line_, kTakeOver) && hears(line_, kMuted);
}

bool Predecessor::has_finished() const {
  return has_news(line_);
}

Status SuccessorWatch::open(const Post& post) {
  unlink((post.state_folder + "/" + post.name_of("handover")).c_str());
  FileDescriptor listener = TRY(socket_at(post, bind));
  if (listen(listener.get(), 4) != 0) return system_error(post.state_folder);
  listener_ = std::move(listener);
  return Ok{};
}

std::array<pollfd, 2> SuccessorWatch::waits() const {
  return {{{listener_.get(), POLLIN, 0}, {line_.get(), POLLIN, 0}}};
}

std::optional<pid_t> SuccessorWatch::serve(bool is_healthy) {
  if (line_ && has_news(line_)) {
    if (hears(line_, kTakeOver) && is_healthy) return peer_of_same_user(line_);
    line_ = {};
  }
  FileDescriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  if (caller && is_healthy && peer_of_same_user(caller) && say(caller, kOnDuty))
    line_ = std::move(caller);
  return std::nullopt;
}

void SuccessorWatch::answer() {
  listener_ = {};
  say(line_, kMuted);
}

}  // namespace cuwarden
