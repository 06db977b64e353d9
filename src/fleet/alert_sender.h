#pragma once

#include "alerts/alert_reader.h"
#include "fleet/sent_parts.h"
#include "fleet/uplink.h"

namespace cuwarden {

// Sends each alert whose count is higher than the database has it.
class AlertSender {
 public:
  struct Options {
    std::string state;
    bool sends_command_lines = false;
  };

  static Result<AlertSender> start(Uplink& uplink, Options options);

  // Sends for about half a second, those that are not low first. It gives whether it sent any.
  // `has_agent` says that all findings are of this node. Runs on several hosts can share a folder.
  Result<bool> send_some(bool has_agent);
  bool has_backlog() const { return has_backlog_; }
  // As of the last look at the store: how many open alerts it has dropped, and why one of its
  // alerts could not be sent.
  uint64_t dropped() const { return dropped_; }
  const std::string& fault() const { return fault_; }
  // Has the next call look at the store, changed or not.
  void look_again() { stamp_.clear(); }

 private:
  using Key = std::pair<uint64_t, Time>;

  AlertSender(Uplink& uplink, Options options) : uplink_(&uplink), options_(std::move(options)) {}

  Status send(AlertReader& store, uint64_t id, bool has_agent);

  Uplink* uplink_;
  Options options_;
  std::map<Key, uint64_t> counts_;
  SentParts<Key> parts_;
  std::string stamp_;  // Of the store's file, when all of it had been sent.
  std::string last_seen_stamp_;
  bool has_backlog_ = false;
  uint64_t dropped_ = 0;
  std::string fault_;
};

}  // namespace cuwarden
