#pragma once

#include <memory>

#include "base/file.h"
#include "sinks/sink.h"

namespace cuwarden {

inline constexpr uint64_t kEventSchema = 1;

std::string event_line(const Event& event);

// Writes each event with one call, so that runs can append to the same file.
class JsonSink : public Sink {
 public:
  static Result<std::unique_ptr<Sink>> open(const std::string& path);

  JsonSink(FileDescriptor file, std::string name)
      : file_(std::move(file)), name_(std::move(name)) {}
  Status write(const Event& event) override;

 private:
  FileDescriptor file_;
  std::string name_;
  bool line_cut_short_ = false;
};

}  // namespace cuwarden
