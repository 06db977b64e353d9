#include "sensor/inprocess/receiver.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/module_bytes.h"
#include "sensor/file_digests.h"
#include "sensor/module_file.h"

namespace cuwarden {
namespace {

using protocol::Answer;
using protocol::PartHeader;

constexpr size_t kWindowSize = 128 << 10;
constexpr size_t kMaxIdleBuffer = 8 << 20;

pid_t peer_of(int socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 ? peer.pid : 0;
}

bool has_hung_up(int socket) {
  pollfd watched{socket, 0, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace

Receiver::Receiver(int socket, const RunFiles& files, protocol::Mode mode, LoadHandler& handler)
    : socket_(socket),
      files_(files),
      mode_(mode),
      handler_(handler),
      memory_(peer_of(socket)),
      remote_(peer_of(socket)) {}

void Receiver::serve() {
  // The process proves itself first, or anyone could connect and learn the parent's secret.
  protocol::Secret secret{};
  if (!window_.resize(kWindowSize) || !take(secret.data(), secret.size()) ||
      secret != files_.sensor_secret() || !send(bytes_of(files_.parent_secret()))) {
    return;
  }
  load_.process = describe_process(peer_of(socket_));
  while (serve_load()) {
    load_.caller = {};
    if (kept_.capacity() > kMaxIdleBuffer) kept_ = Buffer();
  }
}

bool Receiver::serve_load() {
  if (!receive_load()) return false;
  load_.time = now();
  bool needs_caller = false;
  for (size_t i = 0; i < parts_.size(); ++i) {
    LoadedModule& module = load_.modules[i];
    Part& part = parts_[i];
    if (part.is_in_place) module.digest = remote_.hash(part.address, module.size);
    if (part.is_in_place && !module.digest) return send(bytes_of(Answer::kRepeat));
    const bool needed = !module.digest || handler_.needs_bytes(*module.digest, load_.time);
    needs_caller = needs_caller || needed;
    if (!module.digest) continue;
    if (needed && part.is_in_place) {
      if (!copy_from_process(module, part)) return send(bytes_of(Answer::kRepeat));
      // A process that gave up waiting has counted the load as lost, and may have reused the
      // memory.
      if (has_hung_up(socket_)) return false;
    }
    // Only while the process waits is the address sure to mean the same thing.
    if (needed || handler_.needs_every_origin()) find_origin(module, part.address);
  }
  for (size_t i = 0; i < parts_.size(); ++i) {
    LoadedModule& module = load_.modules[i];
    const auto kept_at = parts_[i].kept_at;
    if (kept_at) module.bytes = kept_.bytes().substr(*kept_at, module.size);
  }
  if (needs_caller && mode_ != protocol::Mode::kLearn) find_caller();
  if (mode_ == protocol::Mode::kLearn && load_.driver_path.empty()) {
    load_.driver_path = memory_.find(driver_address_).value_or(Mapping{}).path;
  }
  if (mode_ == protocol::Mode::kEnforce) {
    return send(bytes_of(handler_.on_load(load_) ? Answer::kAllow : Answer::kDeny));
  }
  const bool answered = send(bytes_of(Answer::kAllow));
  handler_.on_load(load_);
  return answered;
}

// A load that breaks off is dropped: its process has died before the driver got it, or counts it as
// lost.
bool Receiver::receive_load() {
  load_.modules.clear();
  parts_.clear();
  if (!kept_.resize(0)) return false;
  PartHeader header{};
  uint64_t total = 0;
  do {
    if (!take(&header, sizeof header) || header.api >= kApiNames.size() ||
        header.size > CW_MAX_MODULE_SIZE || header.path_size > protocol::kMaxPathSize ||
        header.fault > CW_FAULT_NOT_REGULAR || parts_.size() == CW_MAX_MODULES_PER_LOAD) {
      return false;
    }
    total += header.size;
    if (total > protocol::kMaxLoadSize ||
        !receive_part(header, load_.modules.emplace_back(), parts_.emplace_back())) {
      return false;
    }
  } while (header.is_last == 0);
  load_.api = kApiNames.at(header.api);
  driver_address_ = header.driver_address;
  return_address_ = header.return_address;
  return true;
}

bool Receiver::receive_part(const PartHeader& header, LoadedModule& module, Part& part) {
  part.address = header.address;
  module.origin = header.is_path != 0 ? std::optional(Origin::kPath) : std::nullopt;
  module.path.resize(header.path_size);
  if (!take(module.path.data(), module.path.size())) return false;
  if (header.fault != CW_FAULT_NONE) {
    module.fault = fault_text(static_cast<cw_fault>(header.fault));
    if (header.error_number != 0) module.fault += ": " + error_text(header.error_number);
    if (header.is_path == 0) find_origin(module, header.address);
    return true;
  }
  if (header.is_path == 0) return receive_bytes(header, module, part);
  if (const Status read = read_passed_file(module, part); !read)
    module.fault = read.error().message;
  return true;
}

bool Receiver::receive_bytes(const PartHeader& header, LoadedModule& module, Part& part) {
  module.size = header.size;
  part.is_in_place = header.has_bytes == 0;
  if (part.is_in_place) return true;
  const size_t start = kept_.size();
  if (!kept_.resize(start + module.size) || !take(kept_.data() + start, module.size)) return false;
  part.kept_at = start;
  module.digest = sha256(kept_.bytes().substr(start));
  return true;
}

// The copy is hashed again, so that the digest is always that of the bytes that are judged.
bool Receiver::copy_from_process(LoadedModule& module, Part& part) {
  const size_t start = kept_.size();
  if (!kept_.resize(start + module.size) ||
      !remote_.read(kept_.data() + start, part.address, module.size))
    return false;
  part.kept_at = start;
  module.digest = sha256(kept_.bytes().substr(start));
  return true;
}

Status Receiver::read_passed_file(LoadedModule& module, Part& part) {
  const FileDescriptor file = std::move(passed_file_);
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return system_error("the file did not arrive");
  if (!S_ISREG(status.st_mode)) return Error{fault_text(CW_FAULT_NOT_REGULAR)};
  if (const auto path = read_link(own_descriptor_path(file.get()))) module.path = *path;
  const size_t start = kept_.size();
  const Bytes bytes = TRY(append_module_file(kept_, file.get(), status.st_size));
  module.digest = sha256(bytes);
  module.size = bytes.size();
  part.kept_at = start;
  return Ok{};
}

void Receiver::find_origin(LoadedModule& module, uint64_t address) {
  if (module.origin) return;
  auto mapping = memory_.find(address);
  if (!mapping && module.digest) return;
  bool in_file = mapping && !mapping->path.empty() && !mapping->path.starts_with("/memfd:");
  // A buffer in .bss can start in the last page of its program's file.
  if (in_file && address + module.size > mapping->end) {
    in_file = memory_.find(address + module.size - 1).value_or(Mapping{}).path == mapping->path;
  }
  module.origin = in_file ? Origin::kMapping : Origin::kMemory;
  if (in_file) module.path = std::move(mapping->path);
}

// The file is opened while the process waits, and hashed later, if at all.
void Receiver::find_caller() {
  static FileDigests digests;
  const auto mapping = memory_.find(return_address_);
  if (!mapping || mapping->path.empty()) return;
  auto file = std::make_shared<FileDescriptor>(open_mapped_file(load_.process.pid, *mapping));
  load_.caller = {mapping->path, [file] { return digests.of(file->get()); }};
}

Bytes Receiver::take_some(size_t limit) {
  if (unread_.empty()) {
    iovec space{window_.data(), window_.size()};
    protocol::PassedFile rights{};
    msghdr message{};
    message.msg_iov = &space;
    message.msg_iovlen = 1;
    message.msg_control = &rights;
    message.msg_controllen = CMSG_LEN(sizeof(int));
    ssize_t count = 0;
    do {
      count = recvmsg(socket_, &message, MSG_CMSG_CLOEXEC);
    } while (count < 0 && errno == EINTR);
    if (count <= 0) return {};
    if (rights.length == CMSG_LEN(sizeof(int)) && rights.type == SCM_RIGHTS) {
      passed_file_ = FileDescriptor(rights.fd);
    }
    unread_ = window_.bytes().substr(0, count);
  }
  const Bytes piece = unread_.substr(0, limit);
  unread_.remove_prefix(piece.size());
  return piece;
}

bool Receiver::take(void* into, size_t size) {
  for (size_t done = 0; done < size;) {
    const Bytes piece = take_some(size - done);
    if (piece.empty()) return false;
    done += piece.copy(static_cast<char*>(into) + done, piece.size());
  }
  return true;
}

bool Receiver::send(Bytes bytes) const {
  return ::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) == std::ssize(bytes);
}

}  // namespace cuwarden
