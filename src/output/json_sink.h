#pragma once

#include <functional>
#include <memory>

#include "base/file.h"
#include "output/sink.h"

namespace cuwarden {

// Writes each event with one call, so that runs can append to the same file.
class JsonSink : public Sink {
 public:
  // Gives one line, with its newline.
  using Encoder = std::function<std::string(const Event&)>;
  // With kFollow, it starts a new file once the old one was moved or deleted.
  enum class Rotation { kIgnore, kFollow };
  static Result<std::shared_ptr<Sink>> open(const std::string& path, Encoder encode,
                                            Rotation rotation = Rotation::kIgnore);

  JsonSink(FileDescriptor file, std::string name, Encoder encode, Rotation rotation)
      : file_(std::move(file)),
        name_(std::move(name)),
        encode_(std::move(encode)),
        rotation_(rotation) {}
  Status write(const Event& event) override;

 private:
  void follow_rotation();

  FileDescriptor file_;
  std::string name_;
  Encoder encode_;
  Rotation rotation_;
  std::chrono::steady_clock::time_point next_look_;
  bool line_cut_short_ = false;
};

}  // namespace cuwarden
