// An input is what a process sends after the secret. It is also that process's memory, and the file
// that it passes along.

#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "sensor/inprocess/receiver.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

// More would fill the socket, which nothing reads yet.
constexpr size_t kMaxSent = 64 << 10;

Bytes process_memory;

class Handler : public LoadHandler {
 public:
  bool needs_bytes(const ProcessRef& /*process*/, const Digest& digest, Time /*time*/) override {
    return digest[0] % 2 == 0;
  }
  bool needs_every_origin() const override { return false; }
  void on_gap(const ProcessRef& /*process*/, Gap /*gap*/) override {}

  Answer on_load(Load load) override {
    for (const LoadedModule& module : load.modules) {
      check(module.digest || !module.fault.empty(), "a module has a digest or a fault");
      check(!module.bytes || module.digest == sha256(module.bytes().value_or("")),
            "the digest is that of the bytes that are judged");
    }
    return load.modules.size() == 1 ? Answer::kAllow : Answer::kRefuse;
  }
};

void send_with_file(int socket, std::string bytes, int file) {
  iovec content{bytes.data(), bytes.size()};
  protocol::PassedFile rights{CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS, file};
  const msghdr message{.msg_iov = &content,
                       .msg_iovlen = 1,
                       .msg_control = &rights,
                       .msg_controllen = sizeof rights};
  check(sendmsg(socket, &message, 0) == std::ssize(bytes), "the input can be sent");
  shutdown(socket, SHUT_WR);
}

}  // namespace

void run(Bytes input) {
  static const auto files = RunFiles::create(protocol::Mode::kEnforce);
  process_memory = input = input.substr(0, kMaxSent);
  std::array<int, 2> ends{};
  // Answers are never read, so a full socket must end the connection rather than block.
  check(files && socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0,
        "a connection can be made");
  const FileDescriptor sensor(ends[0]);
  const FileDescriptor parent(ends[1]);
  const FileDescriptor file(memfd_create("module", 0));
  const Bytes after_header = input.substr(std::min(input.size(), sizeof(protocol::PartHeader)));
  check(static_cast<bool>(write_all(file.get(), after_header)), "the file can be written");
  send_with_file(sensor.get(), std::string(bytes_of((*files)->sensor_secret())).append(input),
                 file.get());

  constexpr std::array kModes = {protocol::Mode::kEnforce, protocol::Mode::kReport,
                                 protocol::Mode::kLearn};
  Handler handler;
  BackingFiles backing_files;
  Receiver(parent.get(), **files, backing_files, kModes.at(input.size() % kModes.size()), handler)
      .serve();
}

}  // namespace cuwarden::fuzz

extern "C" ssize_t __wrap_process_vm_readv(pid_t /*pid*/, const iovec* local,
                                           unsigned long /*count*/, const iovec* remote,
                                           unsigned long /*count*/, unsigned long /*flags*/) {
  const auto bytes =
      cuwarden::slice(cuwarden::fuzz::process_memory, reinterpret_cast<uintptr_t>(remote->iov_base),
                      remote->iov_len);
  if (!bytes) return -1;
  return static_cast<ssize_t>(bytes->copy(static_cast<char*>(local->iov_base), local->iov_len));
}
