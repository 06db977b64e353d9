#include "sensor/inprocess/receiver.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/module_bytes.h"
#include "gpucode/triton_marks.h"
#include "platform/proc.h"
#include "sensor/module_file.h"

namespace cuwarden {
namespace {

using protocol::Answer;
using protocol::PartHeader;

constexpr size_t kWindowSize = 128 << 10;
constexpr size_t kMaxIdleBuffer = 8 << 20;
// Hashing this takes about as long as reading the mappings of a process with PyTorch twice.
constexpr size_t kWorthReadingAllMappings = 4 << 20;

bool has_hung_up(int socket) {
  pollfd watched{socket, 0, 0};
  return poll(&watched, 1, 0) > 0;
}

}  // namespace

ssize_t receive_with_file(int socket, std::span<char> room, FileDescriptor& file) {
  iovec space{room.data(), room.size()};
  protocol::PassedFile rights{};
  msghdr message{};
  message.msg_iov = &space;
  message.msg_iovlen = 1;
  message.msg_control = &rights;
  message.msg_controllen = CMSG_LEN(sizeof(int));
  ssize_t count = 0;
  do {
    count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
  } while (count < 0 && errno == EINTR);
  if (count >= 0 && rights.length == CMSG_LEN(sizeof(int)) && rights.type == SCM_RIGHTS)
    file = FileDescriptor(rights.fd);
  return count;
}

Receiver::Receiver(int socket, const RunFiles& files, BackingFiles& backing_files,
                   protocol::Mode mode, LoadHandler& handler)
    : socket_(socket),
      files_(files),
      backing_files_(backing_files),
      mode_(mode),
      handler_(handler),
      pid_(peer_of(socket).value_or(ucred{}).pid),
      memory_(pid_),
      remote_(pid_),
      unpatched_(pid_, backing_files),
      callers_(pid_, memory_, remote_),
      queue_(handler, files.board().lost) {}

void Receiver::serve() {
  // The process proves itself first, or anyone could connect and learn the parent's secret.
  protocol::Secret secret{};
  if (!window_.resize(kWindowSize) || !take(secret.data(), secret.size()) ||
      secret != files_.sensor_secret() || !send(bytes_of(files_.parent_secret()))) {
    return;
  }
  handler_.on_gpu_process({.pid = pid_});
  while (serve_load()) {
    if (taken_.kept.capacity() > kMaxIdleBuffer) taken_.kept = Buffer();
  }
}

bool Receiver::serve_load() {
  if (!receive_load()) return false;
  // Not at the connection, after which a process may still change its user or its name.
  if (!process_) process_ = describe_process(pid_);
  taken_.load.ref.pid = pid_;
  taken_.load.process = *process_;
  taken_.load.time = now();
  if (!take_from_process()) return send(bytes_of(Answer::kRepeat));

  if (mode_ == protocol::Mode::kEnforce)
    return send(bytes_of(queue_.handle_now(taken_) ? Answer::kAllow : Answer::kDeny));
  const bool answered = send(bytes_of(Answer::kAllow));
  queue_.handle_soon(taken_);
  return answered;
}

// Only while the process waits are its addresses sure to mean the same. Gives false if its memory
// cannot be read.
bool Receiver::take_from_process() {
  Load& load = taken_.load;
  bool has_unhashed = taken_.needs_caller = false;
  for (size_t i = 0; i < taken_.parts.size(); ++i) {
    LoadedModule& module = load.modules[i];
    Part& part = taken_.parts[i];
    if (part.is_in_place && find_in_file(module, part)) {
      has_unhashed = true;
      continue;
    }
    if (part.is_in_place) module.digest = remote_.hash(part.address, module.size);
    if (part.is_in_place && !module.digest) return false;
    const bool needed = !module.digest || handler_.needs_bytes(load.ref, *module.digest, load.time);
    taken_.needs_caller = taken_.needs_caller || needed;
    if (!module.digest) continue;
    // A process that gave up waiting has counted the load as lost, and may have reused the memory.
    if (needed && part.is_in_place && (!copy_from_process(module, part) || has_hung_up(socket_)))
      return false;
    if (needed || handler_.needs_every_origin()) find_origin(module, part.address);
  }

  if (mode_ == protocol::Mode::kLearn) {
    if (driver_path_.empty()) driver_path_ = memory_.find(driver_address_).value_or(Mapping{}).path;
    load.driver_path = driver_path_;
  } else if (taken_.needs_caller || has_unhashed) {
    find_caller();
  }
  return true;
}

bool Receiver::find_in_file(LoadedModule& module, Part& part) {
  if (memory_.is_slow() && module.size < kWorthReadingAllMappings) return false;
  // A bare cubin may be Triton's, whose evidence has to be taken now.
  std::array<char, 4> magic{};
  if (!remote_.read(magic.data(), part.address, magic.size()) ||
      content_of({magic.data(), magic.size()}) == CW_ELF) {
    return false;
  }
  auto mapping = memory_.find(part.address);
  if (mapping) part.in_file = unpatched_.find(*mapping, part.address, module.size);
  if (!mapping || !part.in_file) return false;
  if (mode_ == protocol::Mode::kEnforce)
    backing_files_.hash_ahead(part.in_file->file,
                              handler_.may_be_generator(taken_.load.ref, mapping->path));
  module.origin = Origin::kMapping;
  module.path = std::move(mapping->path);
  return true;
}

// A load that breaks off is dropped: its process has died before the driver got it, or counts it as
// lost.
bool Receiver::receive_load() {
  taken_.load.modules.clear();
  taken_.load.caller = {};
  taken_.parts.clear();
  if (!taken_.kept.resize(0)) return false;
  PartHeader header{};
  uint64_t total = 0;
  do {
    if (!take(&header, sizeof header) || header.api >= kLoadCalls.size() ||
        header.size > CW_MAX_MODULE_SIZE || header.path_size > protocol::kMaxPathSize ||
        header.fault > CW_FAULT_NOT_REGULAR || taken_.parts.size() == CW_MAX_MODULES_PER_LOAD) {
      return false;
    }
    total += header.size;
    if (total > protocol::kMaxLoadSize ||
        !receive_part(header, taken_.load.modules.emplace_back(), taken_.parts.emplace_back())) {
      return false;
    }
  } while (header.is_last == 0);
  taken_.load.api = kLoadCalls.at(header.api).name;
  driver_address_ = header.driver_address;
  site_ = header.site;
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
  const size_t start = taken_.kept.size();
  if (!taken_.kept.resize(start + module.size) || !take(taken_.kept.data() + start, module.size))
    return false;
  part.kept_at = start;
  module.digest = sha256(taken_.kept.bytes().substr(start));
  return true;
}

// The copy is hashed again, so that the digest is always that of the bytes that are judged.
bool Receiver::copy_from_process(LoadedModule& module, Part& part) {
  const size_t start = taken_.kept.size();
  if (!taken_.kept.resize(start + module.size) ||
      !remote_.read(taken_.kept.data() + start, part.address, module.size))
    return false;
  part.kept_at = start;
  module.digest = sha256(taken_.kept.bytes().substr(start));
  return true;
}

Status Receiver::read_passed_file(LoadedModule& module, Part& part) {
  const FileDescriptor file = std::move(passed_file_);
  struct stat status {};
  if (fstat(file.get(), &status) != 0) return system_error("the file did not arrive");
  if (!S_ISREG(status.st_mode)) return Error{fault_text(CW_FAULT_NOT_REGULAR)};
  if (const auto path = read_link(own_descriptor_path(file.get()))) module.path = *path;
  const size_t start = taken_.kept.size();
  const Bytes bytes = TRY(append_module_file(taken_.kept, file.get(), status.st_size));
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

void Receiver::find_caller() {
  Caller& caller = taken_.load.caller = callers_.find(site_);
  // Generated code comes one module at a time.
  const LoadedModule& module = taken_.load.modules.front();
  const auto kept_at = taken_.parts.front().kept_at;
  if (!kept_at) return;
  if (module.origin == Origin::kMemory) callers_.add_frames(caller, site_);
  if (triton_marks(taken_.kept.bytes().substr(*kept_at, module.size)))
    callers_.add_libraries(caller);
}

Bytes Receiver::take_some(size_t limit) {
  if (unread_.empty()) {
    const ssize_t count =
        receive_with_file(socket_, {window_.data(), window_.size()}, passed_file_);
    if (count <= 0) return {};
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
