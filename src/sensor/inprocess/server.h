#pragma once

#include <functional>
#include <list>
#include <thread>

#include "sensor/inprocess/backing_files.h"
#include "sensor/inprocess/run_files.h"
#include "sensor/load_handler.h"

namespace cuwarden {

// Accepts the sensor's connections and gives each a thread, so that one large module holds up no
// other process. It also keeps the heartbeat, and calls `tick` with each beat.
class Server {
 public:
  Server(const RunFiles& files, protocol::Mode mode, LoadHandler& handler,
         std::function<void()> tick);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  // Waits until every load that has arrived is handled.
  ~Server();

  Status start();

 private:
  struct Client {
    FileDescriptor socket;
    std::thread thread;
    std::atomic<bool> done{false};
  };

  void run();
  void accept_from(int listener);
  void serve(Client& client);
  void remove_finished();

  const RunFiles& files_;
  protocol::Mode mode_;
  LoadHandler& handler_;
  std::function<void()> tick_;
  BackingFiles backing_files_;
  FileDescriptor stop_;
  std::list<Client> clients_;
  std::thread thread_;
};

}  // namespace cuwarden
