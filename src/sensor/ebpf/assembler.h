#pragma once

#include <functional>
#include <memory>

#include "base/generations.h"
#include "model/format.h"
#include "sensor/ebpf/module_copy.h"
#include "sensor/ebpf/seen.h"

namespace cuwarden {

// What later loads of the same part of a file learn from the first.
struct FirstCopy {
  Digest digest{};
  Format format = Format::kOther;
  std::atomic<bool> is_hashed{false};
};

// One module, as far as the probes could take it.
struct Capture {
  cw_module_record record{};  // With its final size, fault and charge.
  bool is_cancelled = false;
  std::optional<cw_loss> loss;  // Unless it is lost, there is a process.
  std::shared_ptr<const HostProcess> process;
  std::shared_ptr<const HostFile> file;
  std::shared_ptr<const HostFile> caller;
  std::shared_ptr<const std::string> stack;  // As `frames_within` takes it, if the probes took it.
  std::shared_ptr<ModuleCopy> copy;          // Where the probes copied it.
  std::shared_ptr<FirstCopy> first;          // Where it repeats another, or may be repeated.
};

// Puts the ring's records together. Each module that was started comes out exactly once, and a
// repeat after the module that it repeats. It does no I/O.
class Assembler {
 public:
  struct Output {
    std::function<void(Capture)> finish;
    // A copy starts that will point into this record and later ones.
    std::function<void(const std::shared_ptr<ModuleCopy>&)> pin;
    // For a piece that no module wants any more.
    std::function<void(uint16_t account, uint64_t charge)> refund;
  };

  explicit Assembler(Output output) : output_(std::move(output)) {}

  void take(Bytes record);

  // Call it when the probes have begun a new epoch. It forgets what came before the last one.
  void turn_over();
  // What this epoch has added to its tables, roughly in bytes.
  size_t weight() const { return weight_; }
  // Counts a module as lost if none of it came since the last call.
  void give_up_on_stalled();

  std::shared_ptr<const HostProcess> process(uint64_t id);

 private:
  struct Unfinished {
    Capture capture;
    uint64_t received = 0;
    bool has_moved = true;
    std::vector<Capture> repeats;
  };

  void take_module(const cw_module_record& record);
  void take_repeat(Capture capture);
  void take_piece(const cw_piece_record& piece, Bytes bytes);
  void finish(uint64_t id);

  Output output_;
  Generations<uint64_t, std::shared_ptr<const HostProcess>> processes_;
  Generations<uint64_t, std::shared_ptr<const HostFile>> files_;
  Generations<uint64_t, std::shared_ptr<FirstCopy>> firsts_;
  Generations<uint64_t, std::shared_ptr<const std::string>> stacks_;  // By the id of their load.
  size_t weight_ = 0;
  std::unordered_map<uint64_t, Unfinished> unfinished_;
};

}  // namespace cuwarden
