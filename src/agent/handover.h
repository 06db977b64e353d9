#pragma once

// How a new agent relieves a running one, over a socket in their state folder. The old one greets.
// The new one puts its probes in place, and asks. The old one mutes its own, and answers. It closes
// the line once it has written out all that it had. Every release must keep to this.

#include <poll.h>

#include <array>
#include <functional>
#include <optional>

#include "base/file.h"

namespace cuwarden {

// For a successor that the agent starts itself: it must not run beside that one.
inline constexpr std::string_view kMustTakeOver = "--must-take-over";

// Agents that watch different cgroups may share a state folder, and are nothing to each other.
struct Post {
  std::string state_folder;
  std::string cgroup;

  // The name of a file in the folder.
  std::string name_of(std::string_view kind) const;
};

class Predecessor {
 public:
  // Nothing unless a healthy agent is on duty there.
  static std::optional<Predecessor> find(const Post& post);

  // Gives whether it has watched until now.
  bool relieve();
  bool has_finished() const;

 private:
  explicit Predecessor(FileDescriptor line) : line_(std::move(line)) {}

  FileDescriptor line_;
};

// The side of the agent that is on duty. For one thread.
class SuccessorWatch {
 public:
  // It takes the place of any earlier one.
  Status open(const Post& post);

  bool is_open() const { return static_cast<bool>(listener_); }
  std::array<pollfd, 2> waits() const;
  // Never waits. Gives the pid of a successor that asks to take over, which then expects an answer.
  std::optional<pid_t> serve(bool is_healthy);
  void answer();
  void close() { line_ = {}; }

 private:
  FileDescriptor listener_;
  FileDescriptor line_;
};

}  // namespace cuwarden
