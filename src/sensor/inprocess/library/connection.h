#pragma once

#include "sensor/inprocess/protocol.h"

namespace cuwarden::sensor {

struct ConnectionSlot;

// One thread's use of a socket to the parent. Sockets are kept for the next load, as connecting
// costs more than a small load does. After any failure the socket is closed.
class Connection {
 public:
  Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  bool open();
  // `passed_fd` travels with the header.
  bool send(const protocol::PartHeader& header, std::string_view body, int passed_fd = -1);
  bool receive(void* into, size_t size);

 private:
  bool connect_to(const std::array<char, 108>& name);
  bool hand_over(int fd, const std::array<char, 108>& name);
  bool should_retry(long result);
  void close();

  int32_t pid_;
  ConnectionSlot* slot_ = nullptr;
  long fd_ = -1;
  uint64_t inode_ = 0;
  uint64_t last_heartbeat_ = 0;
  long slice_start_ = 0;
  int silent_slices_ = 0;
  int waited_slices_ = 0;
};

}  // namespace cuwarden::sensor
