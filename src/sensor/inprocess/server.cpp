#include "sensor/inprocess/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>

#include "sensor/inprocess/receiver.h"

namespace cuwarden {

Server::Server(const RunFiles& files, protocol::Mode mode, LoadHandler& handler,
               std::function<void()> tick)
    : files_(files), mode_(mode), handler_(handler), tick_(std::move(tick)) {}

Status Server::start() {
  stop_ = FileDescriptor(eventfd(0, EFD_CLOEXEC));
  if (!stop_) return system_error("eventfd");
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    return fail("cannot start a thread: {}", error.what());
  }
  return Ok{};
}

Server::~Server() {
  if (!thread_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  thread_.join();
  for (Client& client : clients_) shutdown(client.socket.get(), SHUT_RD);
  for (Client& client : clients_) client.thread.join();
}

void Server::run() {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kBeat(protocol::kHeartbeatMilliseconds);
  std::vector<pollfd> watched = {{stop_.get(), POLLIN, 0}};
  for (const FileDescriptor& listener : files_.listeners()) {
    watched.push_back({listener.get(), POLLIN, 0});
  }
  auto next_beat = Clock::now() + kBeat;
  while (true) {
    poll(watched.data(), watched.size(), protocol::kHeartbeatMilliseconds);
    if (watched[0].revents != 0) return;
    remove_finished();
    for (const pollfd& listener : watched) {
      if (listener.revents != 0) accept_from(listener.fd);
    }
    if (Clock::now() < next_beat) continue;
    next_beat = Clock::now() + kBeat;
    ++files_.board().heartbeat;
    tick_();
  }
}

void Server::accept_from(int listener) {
  // Without a free descriptor the kernel would drop the connection. This way the sensor waits, and
  // counts the load if it has to give up.
  if (!FileDescriptor(fcntl(listener, F_DUPFD_CLOEXEC, 0))) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    return;
  }
  char byte = 0;
  FileDescriptor socket;
  receive_with_file(listener, {&byte, 1}, socket);
  if (!socket) return;
  Client& client = clients_.emplace_back();
  client.socket = std::move(socket);
  try {
    client.thread = std::thread([this, &client] { serve(client); });
  } catch (const std::system_error&) {
    clients_.pop_back();
  }
}

void Server::serve(Client& client) {
  try {
    Receiver(client.socket.get(), files_, backing_files_, mode_, handler_).serve();
  } catch (const std::exception&) {
    // There was no memory, or no thread.
    ++files_.board().lost;
  }
  shutdown(client.socket.get(), SHUT_RDWR);
  client.done = true;
}

void Server::remove_finished() {
  clients_.remove_if([](Client& client) {
    if (!client.done) return false;
    client.thread.join();
    return true;
  });
}

}  // namespace cuwarden
