#include "agent/duty_record.h"

#include "alerts/state_folder.h"
#include "base/text.h"
#include "inventory/inventory_file.h"
#include "platform/proc.h"

namespace cuwarden {
namespace {

// They have one size, so a change needs no room on a disk that has filled up since.
constexpr std::string_view kOnDuty = "on duty\n";
constexpr std::string_view kNotStoring = "failing\n";
constexpr std::string_view kStopped = "stopped\n";
constexpr std::chrono::minutes kLongestRestart(1);
// In Kubernetes the agent comes only after the kubelet.
constexpr std::chrono::minutes kLongestBoot(10);
constexpr size_t kMaxListSize = 800;

}  // namespace

std::optional<DutyRecord::Absence> DutyRecord::absence() const {
  struct stat status {};
  const auto text = read_file(path_, 4096);
  if (!text || stat(path_.c_str(), &status) != 0) return std::nullopt;
  const Time end = now();
  const Time boot = std::min(end, time_of_start(0).value_or(end));
  if (!text->starts_with(boot_id())) return Absence{{boot, end}, end - boot < kLongestBoot};
  const Time start = std::min(end, time_of(status.st_mtim));
  const bool has_stopped = text->ends_with(kStopped);
  return Absence{{start, end},
                 has_stopped && end - start < kLongestRestart,
                 !has_stopped,
                 !text->ends_with(kNotStoring)};
}

Status DutyRecord::write(std::string_view state) const {
  TRY(make_private_file(path_));
  return write_all(TRY(open_file(path_, O_WRONLY | O_NOFOLLOW)).get(), boot_id().append(state));
}

Status DutyRecord::begin() const {
  return write(kOnDuty);
}

void DutyRecord::renew(bool is_storing) const {
  const std::string_view state = is_storing ? kOnDuty : kNotStoring;
  const auto text = read_file(path_, 4096);
  if (!text || !text->ends_with(state) || utimensat(AT_FDCWD, path_.c_str(), nullptr, 0) != 0)
    (void)write(state);
}

Status DutyRecord::end() const {
  return write(kStopped);
}

std::string describe_outage(const DutyRecord::Absence& absence,
                            const std::set<std::string>& slurm_jobs) {
  std::string text = fmt::format(
      "the agent was not watching from {} to {}, so what was loaded before the probes were back is "
      "not known",
      time_text(absence.outage.start), time_text(absence.outage.end));
  if (absence.has_crashed) text += "; it had crashed or been killed";
  if (slurm_jobs.empty()) return text;
  return fmt::format("{}; Slurm ran {} here: {}", text, counted(slurm_jobs.size(), "job"),
                     shorten(join(slurm_jobs, ", "), kMaxListSize));
}

}  // namespace cuwarden
