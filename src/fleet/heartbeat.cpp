#include "fleet/heartbeat.h"

#include <filesystem>

#include "agent/duty_record.h"
#include "agent/status_record.h"
#include "inventory/inventory_file.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

// A healthy agent renews its record each second.
constexpr std::chrono::seconds kLongestPause(30);
constexpr size_t kMaxStatusSize = 1 << 20;

// What follows the name's start, for the agent that watched last. Each --cgroup has its own.
std::optional<std::string> latest_post(const std::string& folder) {
  std::optional<std::string> post;
  fs::file_time_type latest = fs::file_time_type::min();
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    const std::string name = file->path().filename();
    if (!name.starts_with(kDutyFile)) continue;
    std::error_code gone;
    if (const auto time = file->last_write_time(gone); time >= latest) {
      latest = time;
      post = name.substr(kDutyFile.size());
    }
  }
  return post;
}

std::string blindness_of(const DutyRecord& duty) {
  const auto absence = duty.absence();
  if (!absence) return "its agent's record cannot be read";
  const Outage& outage = absence->outage;
  // While an agent is on duty, its record reads as if it had crashed just now.
  if (absence->has_crashed && outage.end - outage.start < kLongestPause)
    return absence->was_storing
               ? ""
               : "its agent cannot write to the state folder, so findings wait there; see its log";
  return "its agent has not watched since " + time_text(outage.start).substr(0, 16) + "Z";
}

}  // namespace

Heartbeat read_heartbeat(const std::string& state_folder) {
  const auto post = latest_post(state_folder);
  if (!post) {
    // An agent opens its inventory before its probes.
    std::error_code ignored;
    if (fs::exists(state_folder + "/alerts.db", ignored) &&
        !fs::exists(inventory_path(state_folder), ignored))
      return {.has_agent = false};
    return {.blindness = "no agent has watched it yet"};
  }
  const auto path_of = [&](std::string_view kind) {
    return fmt::format("{}/{}{}", state_folder, kind, *post);
  };
  Heartbeat beat{.blindness = blindness_of(DutyRecord(path_of(kDutyFile)))};
  if (auto status = read_file(path_of(kStatusFile), kMaxStatusSize))
    beat.status = std::move(*status);
  return beat;
}

}  // namespace cuwarden
