#pragma once

#include "base/buffer.h"
#include "sensor/inprocess/remote_memory.h"
#include "sensor/inprocess/run_files.h"
#include "sensor/load_handler.h"
#include "sensor/proc.h"

namespace cuwarden {

// The parent's end of one connection: it turns the sensor's messages into loads, and answers.
class Receiver {
 public:
  Receiver(int socket, const RunFiles& files, protocol::Mode mode, LoadHandler& handler);

  // Returns when the connection ends, or breaks the protocol.
  void serve();

 private:
  struct Part {
    uint64_t address;
    std::optional<size_t> kept_at;
    bool is_in_place = false;  // Its bytes were not sent.
  };

  bool serve_load();
  bool receive_load();
  bool receive_part(const protocol::PartHeader& header, LoadedModule& module, Part& part);
  bool receive_bytes(const protocol::PartHeader& header, LoadedModule& module, Part& part);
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
  protocol::Mode mode_;
  LoadHandler& handler_;

  Load load_;
  std::vector<Part> parts_;
  MemoryMap memory_;
  RemoteMemory remote_;
  uint64_t driver_address_ = 0;
  uint64_t return_address_ = 0;

  Buffer window_;
  Bytes unread_;
  Buffer kept_;
  FileDescriptor passed_file_;
};

}  // namespace cuwarden
