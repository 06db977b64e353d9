#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "platform/worker.h"

namespace cuwarden {
namespace {

using Clock = std::chrono::steady_clock;

constexpr size_t kMaxIdleWorkers = 1;
// The largest real module's reply has 6 MB.
constexpr uint64_t kMaxReplySize = 64 << 20;

Status await(int socket, short event, Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  pollfd ready{socket, event, 0};
  if (left.count() <= 0 || poll(&ready, 1, static_cast<int>(left.count())) == 0) {
    return fail("it takes too long to read");
  }
  return Ok{};
}

Error death() {
  return fail("the process that was reading it died");
}

Status send_all(int socket, Bytes bytes, int fd, Clock::time_point deadline) {
  while (!bytes.empty()) {
    iovec part{const_cast<char*>(bytes.data()), bytes.size()};
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof fd)> control{};
    msghdr message{.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
      message.msg_control = control.data();
      message.msg_controllen = control.size();
      const cmsghdr rights{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
      std::memcpy(control.data(), &rights, sizeof rights);
      std::memcpy(control.data() + CMSG_LEN(0), &fd, sizeof fd);
    }
    const ssize_t count = sendmsg(socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN && errno != EINTR) return death();
    if (count < 0) TRY(await(socket, POLLOUT, deadline));
    if (count <= 0) continue;
    bytes.remove_prefix(count);
    fd = -1;
  }
  return Ok{};
}

Result<std::string> receive(int socket, size_t size, Clock::time_point deadline) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    TRY(await(socket, POLLIN, deadline));
    const ssize_t count = recv(socket, bytes.data() + done, size - done, MSG_DONTWAIT);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR)) return death();
    done += std::max<ssize_t>(count, 0);
  }
  return bytes;
}

}  // namespace

class WorkerPool::Worker {
 public:
  Worker(pid_t pid, FileDescriptor socket) : pid_(pid), socket_(std::move(socket)) {}
  Worker(const Worker&) = delete;
  ~Worker() {
    kill(pid_, SIGKILL);
    // One that hangs in a tenant's file system may take any time to die.
    std::thread([pid = pid_] { waitpid(pid, nullptr, 0); }).detach();
  }

  bool has_died() const {
    pollfd closed{socket_.get(), POLLIN, 0};
    return poll(&closed, 1, 0) != 0;
  }

  Status send(Bytes request, int fd, Clock::time_point deadline) const {
    TRY(send_all(socket_.get(), bytes_of(WorkerHeader{request.size()}), fd, deadline));
    return send_all(socket_.get(), request, -1, deadline);
  }

  Result<Answer> answer(Clock::time_point deadline) const {
    const std::string start = TRY(receive(socket_.get(), sizeof(WorkerHeader), deadline));
    const WorkerHeader header = read_at<WorkerHeader>(start, 0).value_or(WorkerHeader{});
    if (header.size > kMaxReplySize) return fail("its description is too large");
    std::string reply = TRY(receive(socket_.get(), header.size, deadline));
    if (header.is_error != 0) return Answer{Error{std::move(reply)}};
    return Answer{std::move(reply)};
  }

 private:
  pid_t pid_;
  FileDescriptor socket_;
};

WorkerPool::WorkerPool(std::string job, std::chrono::milliseconds time_limit, int niceness)
    : job_(std::move(job)), time_limit_(time_limit), niceness_(niceness) {}

WorkerPool::~WorkerPool() = default;

Status WorkerPool::warm_up() {
  give_back(TRY(take().about("cannot start a worker")));
  return Ok{};
}

WorkerPool::Answer WorkerPool::ask(Bytes request, int fd) {
  bool has_worker = false;
  const auto attempt = [&](Clock::time_point deadline) -> Result<Answer> {
    std::unique_ptr<Worker> worker = TRY(take().about("cannot start a worker"));
    has_worker = true;
    TRY(worker->send(request, fd, deadline));
    Answer given = TRY(worker->answer(deadline));
    give_back(std::move(worker));
    return given;
  };
  const auto deadline = Clock::now() + time_limit_;
  Result<Answer> answer = attempt(deadline);
  if (!answer && Clock::now() < deadline) answer = attempt(deadline);
  return answer ? std::move(*answer) : Answer{answer.error(), true, !has_worker};
}

Result<std::unique_ptr<WorkerPool::Worker>> WorkerPool::take() {
  for (const std::lock_guard lock(mutex_); !idle_.empty();) {
    std::unique_ptr<Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    if (!worker->has_died()) return worker;
  }
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return system_error("socketpair");
  }
  FileDescriptor ours(ends[0]);
  FileDescriptor theirs(ends[1]);
  std::string name = "cuwarden";
  std::string command(kWorkerCommand);
  std::string job = job_;
  const std::array<char*, 4> arguments = {name.data(), command.data(), job.data(), nullptr};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, arguments.data(), &arguments.back());
  posix_spawn_file_actions_destroy(&actions);
  theirs = {};
  if (error != 0) return Error{error_text(error)};
  if (niceness_ != 0) setpriority(PRIO_PROCESS, pid, getpriority(PRIO_PROCESS, 0) + niceness_);
  auto worker = std::make_unique<Worker>(pid, std::move(ours));
  // Its first words say whether it could confine itself.
  TRY(TRY(worker->answer(Clock::now() + time_limit_)).reply);
  return worker;
}

void WorkerPool::give_back(std::unique_ptr<Worker> worker) {
  const std::lock_guard lock(mutex_);
  if (idle_.size() < kMaxIdleWorkers) idle_.push_back(std::move(worker));
}

}  // namespace cuwarden
