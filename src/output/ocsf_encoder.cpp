#include "output/ocsf_encoder.h"

#include "model/event_codec.h"
#include "model/fingerprint.h"
#include "model/severity.h"
#include "scan/tree.h"

namespace cuwarden {
namespace {

constexpr std::string_view kOcsfVersion = "1.6.0";

// A value of one of OCSF's enumerations.
struct Choice {
  uint64_t id;
  std::string_view caption;
};

constexpr Choice kFindings{2, "Findings"};
constexpr Choice kDetectionFinding{2004, "Detection Finding"};
constexpr Choice kCreate{1, "Create"};
constexpr Choice kInformational{1, "Informational"};
// In the order of Severity.
constexpr std::array<Choice, 4> kSeverities = {
    {{2, "Low"}, {3, "Medium"}, {4, "High"}, {5, "Critical"}}};
constexpr Choice kAllowed{1, "Allowed"};  // An action and a disposition.
constexpr Choice kDeniedAction{2, "Denied"};
constexpr Choice kBlockedDisposition{2, "Blocked"};
constexpr Choice kDetectedDisposition{15, "Detected"};
// 99 is "other". A kill is no block, since the module may have run until then.
constexpr Choice kKilledDisposition{99, "Killed"};
constexpr Choice kServerDevice{1, "Server"};
constexpr Choice kRegularFile{1, "Regular File"};
constexpr Choice kHashObservable{8, "Hash"};

// What OCSF has a place for, whatever the type of the event. It points into that event.
struct Summary {
  std::string_view type;
  std::string_view kind;  // The verdict, the type of the gap, or the status of the notice.
  std::string title;
  std::string_view reason;
  std::optional<Severity> severity;  // Nothing if the event asks for no attention.
  bool has_mining_traits = false;
  std::string fingerprint;
  std::string_view workload;
  std::optional<Action> action;
  std::string_view api;
  const Process* process = nullptr;
  const ModuleFacts* module = nullptr;
  uint64_t count = 0;
  std::optional<Outage> outage;
};

Summary summary_of(std::string_view type, const Verdict& verdict, const ModuleFacts& module) {
  const bool is_bad = is_finding(verdict.kind);
  return {.type = type,
          .kind = name_of(verdict.kind),
          .title = fmt::format("GPU code is {}", name_of(verdict.kind)),
          .reason = verdict.reason,
          .severity = is_bad ? std::optional(severity_of(verdict)) : std::nullopt,
          .has_mining_traits = is_bad && !verdict.traits.empty(),
          .workload = verdict.workload,
          .module = &module};
}

Summary summary_of(const FileEvent& file) {
  return summary_of("file", file.verdict, file.module);
}

Summary summary_of(const LoadEvent& load) {
  Summary summary = summary_of("load", load.verdict, load.module);
  if (summary.severity) summary.fingerprint = fingerprint_of(load);
  summary.action = load.action;
  summary.api = load.api;
  summary.process = &load.process;
  return summary;
}

Summary summary_of(const Gap& gap) {
  const bool has_action = gap.module || gap.action != Action::kAllowed;
  return {
      .type = name_of(gap.kind),
      .kind = name_of(gap.kind),
      .title = fmt::format("GPU code was not checked against a baseline ({})", name_of(gap.kind)),
      .reason = gap.reason,
      .severity = severity_of(gap),
      // Traits in a module that some baseline holds do not make it critical.
      .has_mining_traits = severity_of(gap) == Severity::kCritical,
      .fingerprint = fingerprint_of(gap),
      .workload = gap.workload,
      .action = has_action ? std::optional(gap.action) : std::nullopt,
      .api = gap.api,
      .process = gap.process ? &*gap.process : nullptr,
      .module = gap.module ? &*gap.module : nullptr,
      .count = gap.count,
      .outage = gap.outage};
}

Summary summary_of(const Notice& notice) {
  return {.type = notice.type,
          .kind = notice.status,
          .title = fmt::format("cuwarden {}: {}", notice.type, notice.status),
          .reason = notice.reason,
          .severity = notice.is_fault ? std::optional(Severity::kMedium) : std::nullopt,
          .workload = notice.workload};
}

uint64_t milliseconds_of(Time time) {
  return std::max<int64_t>(time.time_since_epoch().count(), 0);
}

void write_choice(JsonLine& line, std::string_view name, const Choice& choice) {
  line.field(fmt::format("{}_id", name), choice.id).field(name, choice.caption);
}

template <class Fill>
void write_list_of_one(JsonLine& line, std::string_view name, Fill fill) {
  line.objects(name, std::array{0}, [&](int) { fill(); });
}

void write_class(JsonLine& line) {
  line.field("class_uid", kDetectionFinding.id).field("class_name", kDetectionFinding.caption);
  line.field("category_uid", kFindings.id).field("category_name", kFindings.caption);
  line.field("activity_id", kCreate.id).field("activity_name", kCreate.caption);
  line.field("type_uid", (kDetectionFinding.id * 100) + kCreate.id);
}

void write_attacks(JsonLine& line) {
  write_list_of_one(line, "attacks", [&] {
    line.object("tactic", [&] { line.field("uid", "TA0040").field("name", "Impact"); });
    line.object("technique",
                [&] { line.field("uid", "T1496").field("name", "Resource Hijacking"); });
    line.object("sub_technique",
                [&] { line.field("uid", "T1496.001").field("name", "Compute Hijacking"); });
  });
}

void write_action(JsonLine& line, Action action, bool is_alert) {
  write_choice(line, "action", action == Action::kAllowed ? kAllowed : kDeniedAction);
  const Choice& if_allowed = is_alert ? kDetectedDisposition : kAllowed;
  const Choice& if_stopped = action == Action::kKilled ? kKilledDisposition : kBlockedDisposition;
  write_choice(line, "disposition", action == Action::kAllowed ? if_allowed : if_stopped);
}

void write_file(JsonLine& line, std::string_view path) {
  if (path.empty()) return;
  line.object("file", [&] {
    line.field("name", file_name_of(path)).field("path", path);
    write_choice(line, "type", kRegularFile);
  });
}

void write_process_evidence(JsonLine& line, const Process& process) {
  line.object("process", [&] {
    line.field("pid", process.pid).field_unless_empty("name", file_name_of(process.exe));
    if (process.start_time) line.field("created_time", milliseconds_of(*process.start_time));
    write_file(line, process.exe);
    if (process.uid) line.object("user", [&] { line.field("uid", std::to_string(*process.uid)); });
  });
  // Apart from the process's uid, since in a container it names whoever started that.
  if (!process.user.empty()) line.object("user", [&] { line.field("name", process.user); });
  const Container& container = process.container;
  if (container.id.empty()) return;
  line.object("container", [&] {
    line.field("uid", container.id).field_unless_empty("name", container.name);
    const std::string& image =
        container.image_digest.empty() ? container.image : container.image_digest;
    if (image.empty()) return;
    line.object("image",
                [&] { line.field("uid", image).field_unless_empty("name", container.image); });
  });
}

void write_evidence(JsonLine& line, const Summary& summary) {
  const bool has_process = summary.process != nullptr && !summary.process->is_whole_pod();
  const std::string_view path =
      summary.module != nullptr ? std::string_view(summary.module->path) : "";
  if (!has_process && path.empty()) return;
  write_list_of_one(line, "evidences", [&] {
    if (has_process) write_process_evidence(line, *summary.process);
    if (!summary.api.empty()) line.object("api", [&] { line.field("operation", summary.api); });
    write_file(line, path);
  });
}

// It is no hash of the file, which may hold thousands of modules.
void write_module_digest(JsonLine& line, const Digest& digest) {
  write_list_of_one(line, "observables", [&] {
    line.field("name", "unmapped.module.digest").field("value", to_hex(bytes_of(digest)));
    write_choice(line, "type", kHashObservable);
  });
}

void write_resources(JsonLine& line, const Summary& summary) {
  struct Resource {
    std::string_view type, name, uid, name_space;
  };
  std::vector<Resource> resources = {{.type = "Workload", .name = summary.workload}};
  if (const Process* process = summary.process) {
    if (const auto& pod = process->pod)
      resources.push_back({"Pod", pod->name, pod->uid, pod->name_space});
    if (const auto& slurm = process->slurm)
      resources.push_back({.type = "Slurm job", .uid = slurm->job});
  }
  std::erase_if(resources, [](const Resource& one) { return one.name.empty() && one.uid.empty(); });
  if (resources.empty()) return;
  line.objects("resources", resources, [&](const Resource& resource) {
    line.field("type", resource.type).field_unless_empty("name", resource.name);
    line.field_unless_empty("uid", resource.uid)
        .field_unless_empty("namespace", resource.name_space);
  });
}

}  // namespace

std::string encode_ocsf(const Event& event, std::string_view product_version) {
  const Summary summary = std::visit([](const auto& body) { return summary_of(body); }, event.body);
  const std::string uid = fmt::format("{}-{}", event.run_id, event.seq);
  const bool is_alert = summary.severity.has_value();
  JsonLine line;
  write_class(line);
  line.field("time", milliseconds_of(event.time)).field_unless_empty("message", summary.reason);
  write_choice(line, "severity",
               is_alert ? kSeverities.at(static_cast<size_t>(*summary.severity)) : kInformational);
  line.flag("is_alert", is_alert);
  if (summary.action) write_action(line, *summary.action, is_alert);
  if (summary.count != 0) line.field("count", summary.count);
  if (const auto& outage = summary.outage) {
    line.field("start_time", milliseconds_of(outage->start));
    line.field("end_time", milliseconds_of(outage->end));
  }
  line.object("metadata", [&] {
    line.field("version", kOcsfVersion).values("profiles", std::array{"security_control"});
    line.object("product", [&] {
      line.field("name", "cuwarden").field("vendor_name", "cuwarden");
      line.field("version", product_version);
    });
    line.field("uid", uid).field("sequence", event.seq).field("event_code", summary.type);
    line.field_unless_empty("correlation_uid", summary.fingerprint);
  });
  line.object("finding_info", [&] {
    line.field("uid", uid).values("types", std::array{summary.kind});
    line.field("title", summary.has_mining_traits ? "GPU code has mining traits" : summary.title);
    if (summary.has_mining_traits) write_attacks(line);
  });
  // The class asks for them in both places.
  if (summary.has_mining_traits) write_attacks(line);
  line.object("device", [&] {
    line.field("hostname", event.host);
    write_choice(line, "type", kServerDevice);
  });
  write_resources(line, summary);
  write_evidence(line, summary);
  if (summary.module != nullptr && summary.module->digest)
    write_module_digest(line, *summary.module->digest);
  line.object("unmapped", [&] { write_event(line, event); });
  return line.finish();
}

}  // namespace cuwarden
