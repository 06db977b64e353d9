#include "sensor/inprocess/library/connection.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <ctime>

#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {

struct ConnectionSlot {
  std::atomic<int32_t> user{0};  // The pid of the process whose thread is using it.
  int32_t opener = 0;
  long fd = -1;
  uint64_t inode = 0;
};

namespace {

// Waiting is counted in slices, not read off a clock, so that time in which the whole job was
// stopped does not count.
constexpr long kSliceMicroseconds = 500'000;
constexpr int kMaxSilentSlices = 10;
// The largest real module takes seconds to read, and other ranks' modules may be ahead of it.
constexpr int kMaxSlices = 240;
// Clear of the low numbers that programs and shells choose for themselves.
constexpr int kLowestFd = 200;
constexpr int kSendBufferSize = 1 << 20;

constinit std::array<ConnectionSlot, 4> slots;

// The heartbeat at which the parent was given up on. While it stays, nothing waits again.
constinit std::atomic<uint64_t> stalled_at{UINT64_MAX};

uint64_t inode_of(long fd) {
  struct stat status {};
  return call(SYS_fstat, fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

void wait_in_slices(long fd) {
  const timeval slice{0, kSliceMicroseconds};
  call(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &slice, sizeof slice);
  call(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &slice, sizeof slice);
}

long monotonic_microseconds() {
  timespec time{};
  call(SYS_clock_gettime, CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1'000'000 + time.tv_nsec / 1000;
}

}  // namespace

Connection::Connection() : pid_(own_pid()) {
  for (ConnectionSlot& slot : slots) {
    // A user with another pid is a thread that a fork left behind.
    if (slot.user.exchange(pid_) == pid_) continue;
    slot_ = &slot;
    // The program may have closed the socket and reused its number, so look before touching it.
    if (slot.fd >= 0 && inode_of(slot.fd) == slot.inode) {
      fd_ = slot.fd;
      inode_ = slot.inode;
      if (slot.opener != pid_) close();
    }
    return;
  }
}

Connection::~Connection() {
  if (slot_ == nullptr) {
    close();
    return;
  }
  slot_->opener = pid_;
  slot_->fd = fd_;
  slot_->inode = inode_;
  slot_->user = 0;
}

bool Connection::open() {
  const protocol::Board& board = *settings().board;
  last_heartbeat_ = board.heartbeat;
  if (stalled_at == last_heartbeat_) return false;
  if (fd_ >= 0) return true;
  if (!connect_to(board.socket_path) && !connect_to(board.abstract_name)) return false;
  protocol::Secret secret{};
  if (call(SYS_sendto, fd_, board.sensor_secret.data(), secret.size(), MSG_NOSIGNAL) < 0 ||
      !receive(secret.data(), secret.size()) || secret != board.parent_secret) {
    close();
    return false;
  }
  return true;
}

bool Connection::connect_to(const std::array<char, 108>& name) {
  std::array<int, 2> stream{};
  if (call(SYS_socketpair, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, stream.data()) != 0)
    return false;
  fd_ = stream[0];
  if (const long moved = call(SYS_fcntl, fd_, F_DUPFD_CLOEXEC, kLowestFd); moved >= 0) {
    close();
    fd_ = moved;
  }
  inode_ = inode_of(fd_);
  wait_in_slices(fd_);
  call(SYS_setsockopt, fd_, SOL_SOCKET, SO_SNDBUF, &kSendBufferSize, sizeof kSendBufferSize);
  const bool connected = hand_over(stream[1], name);
  call(SYS_close, stream[1]);
  if (!connected) close();
  return connected;
}

// One of a pair of datagram sockets can send to any address.
bool Connection::hand_over(int fd, const std::array<char, 108>& name) {
  std::array<int, 2> pair{};
  if (call(SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, pair.data()) != 0) return false;
  wait_in_slices(pair[0]);
  sockaddr_un address{AF_UNIX, {}};
  __builtin_memcpy(address.sun_path, name.data(), name.size());
  protocol::PassedFile rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, fd};
  const msghdr message{&address, sizeof address, nullptr, 0, &rights, sizeof rights, 0};
  long result = 0;
  do {
    result = call(SYS_sendmsg, pair[0], &message, MSG_NOSIGNAL);
  } while (should_retry(result));
  for (const int end : pair) call(SYS_close, end);
  return result >= 0;
}

bool Connection::send(const protocol::PartHeader& header, std::string_view body, int passed_fd) {
  std::array<iovec, 2> pieces{{{const_cast<protocol::PartHeader*>(&header), sizeof header},
                               {const_cast<char*>(body.data()), body.size()}}};
  protocol::PassedFile rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, passed_fd};
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  message.msg_control = passed_fd >= 0 ? &rights : nullptr;
  message.msg_controllen = passed_fd >= 0 ? sizeof rights : 0;

  while (pieces[0].iov_len + pieces[1].iov_len != 0) {
    const long result = call(SYS_sendmsg, fd_, &message, MSG_NOSIGNAL);
    if (should_retry(result)) continue;
    if (result < 0) {
      close();
      return false;
    }
    message.msg_control = nullptr;
    message.msg_controllen = 0;
    size_t sent = result;
    for (iovec& piece : pieces) {
      const size_t step = sent < piece.iov_len ? sent : piece.iov_len;
      piece = {pointer_to<char>(address_of(piece.iov_base) + step), piece.iov_len - step};
      sent -= step;
    }
  }
  return true;
}

bool Connection::receive(void* into, size_t size) {
  for (size_t received = 0; received < size;) {
    const long result = call(SYS_read, fd_, static_cast<char*>(into) + received, size - received);
    if (should_retry(result)) continue;
    if (result <= 0) {
      close();
      return false;
    }
    received += result;
  }
  return true;
}

bool Connection::should_retry(long result) {
  if (result != -EAGAIN && result != -EINTR) return false;
  if (result == -EINTR) {
    // A profiler's timer can interrupt every wait before it times out.
    const long time = monotonic_microseconds();
    if (slice_start_ == 0) slice_start_ = time;
    if (time - slice_start_ < kSliceMicroseconds) return true;
  }
  slice_start_ = 0;
  const uint64_t heartbeat = settings().board->heartbeat;
  silent_slices_ = heartbeat == last_heartbeat_ ? silent_slices_ + 1 : 0;
  last_heartbeat_ = heartbeat;
  if (silent_slices_ >= kMaxSilentSlices) stalled_at = heartbeat;
  return stalled_at != heartbeat && ++waited_slices_ < kMaxSlices;
}

void Connection::close() {
  if (fd_ >= 0) call(SYS_close, fd_);
  fd_ = -1;
}

}  // namespace cuwarden::sensor
