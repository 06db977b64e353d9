#include "identity/slurm.h"

#include <filesystem>

#include "base/text.h"
#include "identity/cgroup_names.h"
#include "platform/proc.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxRecordSize = 8192;
// The epilog only renames a record, since the job's last loads may still wait for their verdicts.
constexpr std::string_view kEnded = ".ended";

Result<FileDescriptor> open_records(const std::string& folder) {
  std::error_code ignored;
  return locate_under(TRY(open_host_root()), fs::absolute(folder, ignored));
}

Result<std::string> read_record(const FileDescriptor& folder, const std::string& name) {
  auto file = open_under(folder, name);
  if (!file) file = open_under(folder, name + std::string(kEnded));
  return read_all(TRY(std::move(file)).get(), kMaxRecordSize);
}

// From the first line of the form NAME=VALUE.
std::string field(std::string_view record, std::string_view name) {
  for (std::string_view line : split(record, "\n")) {
    if (consume(line, name) && consume(line, "=")) return std::string(line);
  }
  return "";
}

}  // namespace

std::optional<SlurmRecord> find_slurm_job(const std::string& cgroup,
                                          const ContainerRecord* container,
                                          const CgroupTree& cgroups, const std::string& records) {
  const auto place = slurm_place_in(cgroup);
  if (!place || cgroups.owner_of(std::string(place->scope)) != uid_t{0}) return std::nullopt;
  if (container != nullptr && is_within(place->scope, container->cgroup)) return std::nullopt;
  SlurmRecord found{{std::string(place->job), std::string(place->step)}};
  const auto folder = open_records(records);
  const auto record = folder ? read_record(*folder, found.job.job) : folder.error();
  if (!record || field(*record, "job").empty()) {
    found.problem =
        fmt::format("the prolog has left no record of Slurm job {} in {}", found.job.job, records);
    return found;
  }
  found.job = {field(*record, "job"), found.job.step, field(*record, "user"),
               field(*record, "account"), field(*record, "partition")};
  found.uid = parse_number<uid_t>(field(*record, "uid"));
  found.claim = field(*record, "workload");
  return found;
}

Status check_slurm_records(const std::string& records) {
  if (open_records(records)) return Ok{};
  return fail("there is no {}: no job has run here since the boot, or slurm.conf lacks the prolog",
              records);
}

std::set<std::string> slurm_jobs_since(Time start, const std::string& records) {
  const auto folder = open_records(records);
  if (!folder) return {};
  // A record whose epilog has not run says nothing of whether its job is still there.
  std::set<std::string> running;
  for (const pid_t pid : list_processes()) {
    const std::string cgroup = describe_process(pid).cgroup;
    if (const auto place = slurm_place_in(cgroup)) running.emplace(place->job);
  }
  std::set<std::string> jobs;
  std::error_code error;
  for (fs::directory_iterator file(own_descriptor_path(folder->get()), error), end; file != end;
       file.increment(error)) {
    struct stat status {};
    const std::string name = file->path().stem();
    if (stat(file->path().c_str(), &status) != 0) continue;
    if (time_of(status.st_ctim) < start && !running.contains(name)) continue;
    if (const auto record = read_record(*folder, name))
      jobs.insert(field(*record, "job") + " of " + field(*record, "user"));
  }
  return jobs;
}

}  // namespace cuwarden
