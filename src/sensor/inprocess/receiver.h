#pragma once

#include <span>

#include "base/buffer.h"
#include "platform/proc.h"
#include "sensor/inprocess/caller_finder.h"
#include "sensor/inprocess/load_queue.h"
#include "sensor/inprocess/remote_memory.h"
#include "sensor/inprocess/run_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// As recv(2). A descriptor that came along takes the place of `file`.
ssize_t receive_with_file(int socket, std::span<char> room, FileDescriptor& file);

// The parent's end of one connection: it turns the sensor's messages into loads, and answers.
class Receiver {
 public:
  Receiver(int socket, const RunFiles& files, BackingFiles& backing_files, protocol::Mode mode,
           LoadHandler& handler);

  // Returns when the connection ends, or breaks the protocol.
  void serve();

 private:
  using Part = TakenLoad::Part;

  bool serve_load();
  bool receive_load();
  bool receive_part(const protocol::PartHeader& header, LoadedModule& module, Part& part);
  bool receive_bytes(const protocol::PartHeader& header, LoadedModule& module, Part& part);
  bool take_from_process();
  bool find_in_file(LoadedModule& module, Part& part);
  bool copy_from_process(LoadedModule& module, Part& part);
  Status read_passed_file(LoadedModule& module, Part& part);
  void find_origin(LoadedModule& module, uint64_t address);
  void find_caller();

  // Up to `limit` bytes, valid until the next call. Empty at the end of the connection.
  Bytes take_some(size_t limit);
  bool take(void* into, size_t size);
  bool send(Bytes bytes) const;

  int socket_;
  const RunFiles& files_;
  BackingFiles& backing_files_;
  protocol::Mode mode_;
  LoadHandler& handler_;

  pid_t pid_;
  std::optional<Process> process_;
  TakenLoad taken_;
  MemoryMap memory_;
  RemoteMemory remote_;
  UnpatchedMemory unpatched_;
  CallerFinder callers_;
  uint64_t driver_address_ = 0;
  std::string driver_path_;
  protocol::CallSite site_{};

  Buffer window_;
  Bytes unread_;
  FileDescriptor passed_file_;
  LoadQueue queue_;
};

}  // namespace cuwarden
