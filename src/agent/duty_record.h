#pragma once

#include "agent/handover.h"
#include "model/event.h"

namespace cuwarden {

inline constexpr std::string_view kDutyFile = "on-duty";

// A file in the state folder, from which the next agent learns when this one last watched.
class DutyRecord {
 public:
  explicit DutyRecord(const Post& post)
      : path_(post.state_folder + "/" + post.name_of(kDutyFile)) {}
  explicit DutyRecord(std::string path) : path_(std::move(path)) {}

  struct Absence {
    Outage outage;
    // A short one, after a stop that somebody asked for or at a boot.
    bool is_routine = false;
    bool has_crashed = false;
  };
  // The time without an agent until now. Nothing if none has ever been here.
  std::optional<Absence> absence() const;

  // They are not synced, as a power cut ends all jobs too.
  Status begin() const { return write(false); }
  void renew() const;
  Status end() const { return write(true); }

 private:
  Status write(bool has_stopped) const;

  const std::string path_;
};

// "the agent was not watching from ... to ...", with the Slurm jobs that ran.
std::string describe_outage(const DutyRecord::Absence& absence,
                            const std::set<std::string>& slurm_jobs);

}  // namespace cuwarden
