#include "model/event_codec.h"

namespace cuwarden {
namespace {

std::string text_in(const JsonObject& object, std::string_view name) {
  return std::string(object.optional_text(name));
}

uint64_t number_in(const JsonObject& object, std::string_view name) {
  return object.has(name) ? object.number(name) : 0;
}

template <class Enum>
std::optional<Enum> value_named(std::string_view name, const auto& names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

// Gives how many the line leaves out.
uint64_t read_kernels(const JsonObject& holder, std::string_view name,
                      std::vector<std::string>& kernels) {
  if (!holder.has(name)) return 0;
  kernels = holder.object(name).texts("names");
  return std::max(holder.object(name).number("count"), kernels.size()) - kernels.size();
}

Process read_process(const JsonObject& line) {
  Process process;
  if (line.has("process")) {
    const JsonObject fields = line.object("process");
    process.pid = static_cast<pid_t>(fields.number("pid"));
    process.start_time = parse_time(fields.optional_text("start_time"));
    process.exe = fields.optional_text("exe");
    if (fields.has("uid")) process.uid = fields.number("uid");
  }
  read_identity(line, process);
  return process;
}

ModuleFacts read_module(const JsonObject& line) {
  const JsonObject module = line.object("module");
  const auto digest = parse_digest(module.optional_text("digest"));
  if (module.has("digest") && !digest) module.reject("digest");
  return {digest,
          parse_format(module.text("format")).value_or(Format::kOther),
          module.number("size"),
          parse_origin(module.optional_text("origin")),
          text_in(module, "path"),
          parse_provenance(module.optional_text("provenance"))};
}

Verdict read_verdict(const JsonObject& line) {
  Verdict verdict{.kind = value_named<VerdictKind>(line.optional_text("verdict"), kVerdictNames)
                              .value_or(VerdictKind::kUnknown),
                  .reason = text_in(line, "reason"),
                  .workload = text_in(line, "workload"),
                  .baseline = parse_digest(line.optional_text("baseline")).value_or(Digest{}),
                  .traits = read_traits(line),
                  .generator = parse_digest(line.optional_text("generator")),
                  .generator_kind = text_in(line, "generator_kind"),
                  .shared = text_in(line, "shared"),
                  .is_host_driver = line.optional_flag("host_driver"),
                  .holder = read_holder(line)};
  verdict.omitted.kernels = read_kernels(line, "kernels", verdict.kernels);
  if (!line.has("nearest")) return verdict;
  const JsonObject nearest = line.object("nearest");
  verdict.nearest = parse_digest(nearest.text("digest"));
  verdict.nearest_path = nearest.optional_text("path");
  verdict.omitted.changed = read_kernels(nearest, "changed", verdict.changes.changed);
  verdict.omitted.added = read_kernels(nearest, "added", verdict.changes.added);
  verdict.omitted.removed = read_kernels(nearest, "removed", verdict.changes.removed);
  return verdict;
}

std::optional<Examination> read_examination(const JsonObject& line) {
  if (!line.has("examined")) return std::nullopt;
  Examination found{.fault = text_in(line, "not_examined"),
                    .traits = read_traits(line),
                    .holder = read_holder(line),
                    .caller = text_in(line, "caller"),
                    .is_from_stock_generator = line.optional_flag("stock_generator"),
                    .opaque_images = number_in(line, "opaque_images")};
  found.omitted_kernels = read_kernels(line, "kernels", found.kernels);
  return found;
}

std::optional<Outage> read_outage(const JsonObject& line) {
  if (!line.has("outage")) return std::nullopt;
  const JsonObject outage = line.object("outage");
  return Outage{parse_time(outage.text("start")).value_or(Time()),
                parse_time(outage.text("end")).value_or(Time())};
}

EventLevel read_level(const JsonObject& line) {
  if (!line.has("events_level")) return EventLevel::kAll;
  // A level of a later release may leave out any trusted load.
  return value_named<EventLevel>(line.text("events_level"), kEventLevelNames)
      .value_or(EventLevel::kFindings);
}

std::optional<EventBody> read_body(const JsonObject& line) {
  const std::string_view type = line.text("type");
  const Action action =
      value_named<Action>(line.optional_text("action"), kActionNames).value_or(Action::kAllowed);
  if (type == "load") {
    const std::vector<std::string> workloads = line.optional_texts("workloads");
    return LoadEvent{number_in(line, "load_id"),
                     text_in(line, "api"),
                     read_process(line),
                     read_module(line),
                     read_verdict(line),
                     action,
                     text_in(line, "caller"),
                     number_in(line, "alert"),
                     {workloads.begin(), workloads.end()},
                     line.optional_flag("recheck")};
  }
  if (type == "file") {
    const JsonObject module = line.object("module");
    return FileEvent{read_module(line), module.number("offset"), text_in(module, "package"),
                     text_in(module, "version"), read_verdict(line)};
  }
  if (const auto kind = value_named<GapKind>(type, kGapNames)) {
    const bool has_process = line.has("process") || line.has("pod");
    return Gap{.kind = *kind,
               .reason = std::string(line.text("reason")),
               .process = has_process ? std::optional(read_process(line)) : std::nullopt,
               .path = text_in(line, "path"),
               .count = number_in(line, "count"),
               .workload = text_in(line, "workload"),
               .module = line.has("module") ? std::optional(read_module(line)) : std::nullopt,
               .load_id = number_in(line, "load_id"),
               .api = text_in(line, "api"),
               .action = action,
               .alert = number_in(line, "alert"),
               .examination = read_examination(line),
               .outage = read_outage(line),
               .is_node_software = line.optional_flag("node_software")};
  }
  if (!line.has("status")) return std::nullopt;
  return Notice{std::string(type),     text_in(line, "status"),   text_in(line, "reason"),
                text_in(line, "path"), text_in(line, "workload"), line.optional_flag("fault")};
}

}  // namespace

void read_identity(const JsonObject& holder, Process& process) {
  if (holder.has("container")) {
    const JsonObject container = holder.object("container");
    process.container = {std::string(container.text("id")), text_in(container, "name"),
                         text_in(container, "image"), text_in(container, "image_digest"),
                         container.optional_flag("unverified")};
  }
  if (holder.has("pod")) {
    const JsonObject pod = holder.object("pod");
    process.pod = {text_in(pod, "namespace"), text_in(pod, "name"), text_in(pod, "uid"),
                   text_in(pod, "owner")};
  }
  if (holder.has("slurm")) {
    const JsonObject slurm = holder.object("slurm");
    process.slurm = {std::string(slurm.text("job")), text_in(slurm, "step"), text_in(slurm, "user"),
                     text_in(slurm, "account"), text_in(slurm, "partition")};
  }
  process.cgroup = holder.optional_text("cgroup");
  process.user = holder.optional_text("user");
}

std::optional<Holding> read_holder(const JsonObject& parent) {
  if (!parent.has("held_by")) return std::nullopt;
  const JsonObject holder = parent.object("held_by");
  return Holding{text_in(holder, "workload"),
                 parse_digest(holder.optional_text("baseline")).value_or(Digest{}),
                 text_in(holder, "package"), text_in(holder, "version")};
}

std::vector<MiningTrait> read_traits(const JsonObject& holder) {
  std::vector<MiningTrait> traits;
  if (!holder.has("mining_traits")) return traits;
  for (const JsonObject& trait : holder.objects("mining_traits"))
    traits.push_back({std::string(trait.text("kernel")), std::string(trait.text("sign"))});
  return traits;
}

std::optional<Event> decode_event(const JsonObject& line) {
  auto body = read_body(line);
  if (!body) return std::nullopt;
  return Event{text_in(line, "host"),  text_in(line, "run_id"),
               number_in(line, "seq"), parse_time(line.optional_text("time")).value_or(Time()),
               std::move(*body),       read_level(line)};
}

}  // namespace cuwarden
