#pragma once

#include <memory>
#include <vector>

#include "base/file.h"
#include "sensor/inprocess/protocol.h"

namespace cuwarden {

// What a run's processes need to find: the sensor library, the board and the sockets. They lie in
// a temporary folder, or, where no folder can hold a library, in memory behind /proc.
class RunFiles {
 public:
  static Result<std::unique_ptr<RunFiles>> create(protocol::Mode mode);

  RunFiles(const RunFiles&) = delete;
  RunFiles& operator=(const RunFiles&) = delete;
  ~RunFiles();

  protocol::Board& board() const { return *board_; }
  // Part of the board's path, by which it can be told among a process's mappings.
  const std::string& board_name() const { return board_name_; }
  // Whether the job may change to a user who cannot reach these files.
  bool may_be_out_of_reach() const;
  const std::vector<FileDescriptor>& listeners() const { return listeners_; }
  const protocol::Secret& sensor_secret() const { return sensor_secret_; }
  const protocol::Secret& parent_secret() const { return parent_secret_; }

  // This process's environment, with the sensor added.
  std::vector<std::string> environment() const;

 private:
  RunFiles() = default;

  Status set_up(const std::string& parent_folder, protocol::Mode mode);
  Status make_folder(const std::string& parent_folder);
  struct AddedFile {
    std::array<std::string, 2> paths;  // One for each route.
    protocol::FileId id;
  };
  Result<AddedFile> add_file(const std::string& name, Bytes content, mode_t mode);
  Status listen_on(const std::array<char, 108>& name);

  std::string folder_;
  std::string board_name_;
  std::vector<std::string> to_remove_;
  std::vector<FileDescriptor> held_;
  std::vector<FileDescriptor> listeners_;
  protocol::Board* board_ = nullptr;
  protocol::Secret sensor_secret_{};
  protocol::Secret parent_secret_{};
};

}  // namespace cuwarden
