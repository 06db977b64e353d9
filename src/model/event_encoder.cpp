#include <span>

#include "model/event_codec.h"
#include "model/fingerprint.h"
#include "model/severity.h"

namespace cuwarden {
namespace {

void write_kernels(JsonLine& line, std::string_view name, const std::vector<std::string>& kernels,
                   uint64_t omitted) {
  if (kernels.empty()) return;
  line.object(name, [&] {
    line.field("count", kernels.size() + omitted);
    line.values("names", std::span(kernels).first(std::min(kernels.size(), kMaxListedKernels)));
  });
}

void write_process(JsonLine& line, const Process& process) {
  if (!process.is_whole_pod()) {
    line.object("process", [&] {
      line.field("pid", process.pid);
      if (process.start_time) line.field("start_time", time_text(*process.start_time));
      line.field_unless_empty("exe", process.exe);
      if (process.uid) line.field("uid", *process.uid);
    });
  }
  if (const auto& pod = process.pod) {
    line.object("pod", [&] {
      line.field_unless_empty("namespace", pod->name_space).field_unless_empty("name", pod->name);
      line.field_unless_empty("uid", pod->uid).field_unless_empty("owner", pod->owner);
    });
  }
  write_container(line, process.container);
  write_slurm(line, process.slurm);
  line.field_unless_empty("cgroup", process.cgroup).field_unless_empty("user", process.user);
}

void write_traits(JsonLine& line, const std::vector<MiningTrait>& traits) {
  if (traits.empty()) return;
  line.objects("mining_traits", std::span(traits).first(std::min(traits.size(), kMaxListedKernels)),
               [&](const MiningTrait& trait) {
                 line.field("kernel", trait.kernel).field("sign", trait.sign);
               });
}

void write_examination(JsonLine& line, const Examination& found) {
  line.flag("examined", found.fault.empty()).field_unless_empty("not_examined", found.fault);
  if (found.opaque_images != 0) line.field("opaque_images", found.opaque_images);
  line.field_unless_empty("caller", found.caller);
  if (found.is_from_stock_generator) line.flag("stock_generator", true);
  write_holder(line, found.holder);
  write_kernels(line, "kernels", found.kernels, found.omitted_kernels);
  write_traits(line, found.traits);
}

void write_verdict(JsonLine& line, const Verdict& verdict) {
  line.field("workload", verdict.workload);
  if (verdict.baseline != Digest{}) line.field("baseline", digest_text(verdict.baseline));
  line.field_unless_empty("shared", verdict.shared);
  if (verdict.is_host_driver) line.flag("host_driver", true);
  line.field("verdict", name_of(verdict.kind)).field("reason", verdict.reason);
}

void write_evidence(JsonLine& line, const Verdict& verdict) {
  write_kernels(line, "kernels", verdict.kernels, verdict.omitted.kernels);
  write_traits(line, verdict.traits);
  write_holder(line, verdict.holder);
  if (verdict.generator) line.field("generator", digest_text(*verdict.generator));
  line.field_unless_empty("generator_kind", verdict.generator_kind);
  if (!verdict.nearest) return;
  line.object("nearest", [&] {
    line.field("digest", digest_text(*verdict.nearest));
    line.field_unless_empty("path", verdict.nearest_path);
    write_kernels(line, "changed", verdict.changes.changed, verdict.omitted.changed);
    write_kernels(line, "added", verdict.changes.added, verdict.omitted.added);
    write_kernels(line, "removed", verdict.changes.removed, verdict.omitted.removed);
  });
}

void write_module(JsonLine& line, const ModuleFacts& module) {
  if (module.digest) line.field("digest", digest_text(*module.digest));
  line.field("format", name_of(module.format)).field("size", module.size);
  if (module.origin) line.field("origin", name_of(*module.origin));
  line.field_unless_empty("path", module.path);
  if (module.provenance) line.field("provenance", name_of(*module.provenance));
}

void write_body(JsonLine& line, const LoadEvent& load) {
  line.field("type", "load").field("load_id", load.load_id).field("api", load.api);
  write_verdict(line, load.verdict);
  line.values_unless_empty("workloads", load.workloads).field("action", name_of(load.action));
  if (is_finding(load.verdict.kind)) {
    line.field("severity", name_of(severity_of(load.verdict)));
    line.field("fingerprint", fingerprint_of(load));
  }
  if (load.is_recheck) line.flag("recheck", true);
  line.object("module", [&] { write_module(line, load.module); });
  write_process(line, load.process);
  line.field_unless_empty("caller", load.caller);
  if (load.alert != 0) line.field("alert", load.alert);
  write_evidence(line, load.verdict);
}

void write_body(JsonLine& line, const FileEvent& file) {
  line.field("type", "file");
  write_verdict(line, file.verdict);
  line.object("module", [&] {
    write_module(line, file.module);
    line.field("offset", file.offset);
    line.field_unless_empty("package", file.package).field_unless_empty("version", file.version);
  });
  write_evidence(line, file.verdict);
}

void write_body(JsonLine& line, const Gap& gap) {
  line.field("type", name_of(gap.kind)).field_unless_empty("workload", gap.workload);
  line.field("reason", gap.reason).field_unless_empty("path", gap.path);
  line.field("severity", name_of(severity_of(gap))).field("fingerprint", fingerprint_of(gap));
  if (gap.kind == GapKind::kLost) line.field("count", gap.count);
  if (gap.module) {
    line.field("load_id", gap.load_id).field("api", gap.api);
    line.object("module", [&] { write_module(line, *gap.module); });
  }
  if (gap.module || gap.action != Action::kAllowed) line.field("action", name_of(gap.action));
  if (gap.process) write_process(line, *gap.process);
  if (gap.is_node_software) line.flag("node_software", true);
  if (const auto& outage = gap.outage) {
    line.object("outage", [&] {
      line.field("start", time_text(outage->start)).field("end", time_text(outage->end));
    });
  }
  if (gap.alert != 0) line.field("alert", gap.alert);
  if (gap.examination) write_examination(line, *gap.examination);
}

void write_body(JsonLine& line, const Notice& notice) {
  line.field("type", notice.type).field("status", notice.status).flag("fault", notice.is_fault);
  line.field_unless_empty("workload", notice.workload).field("reason", notice.reason);
  line.field_unless_empty("path", notice.path);
}

}  // namespace

void write_container(JsonLine& line, const Container& container) {
  if (container.id.empty()) return;
  line.object("container", [&] {
    line.field("id", container.id).field_unless_empty("name", container.name);
    line.field_unless_empty("image", container.image);
    line.field_unless_empty("image_digest", container.image_digest);
    if (container.is_unverified) line.flag("unverified", true);
  });
}

void write_slurm(JsonLine& line, const std::optional<SlurmJob>& slurm) {
  if (!slurm) return;
  line.object("slurm", [&] {
    line.field("job", slurm->job).field_unless_empty("step", slurm->step);
    line.field_unless_empty("user", slurm->user).field_unless_empty("account", slurm->account);
    line.field_unless_empty("partition", slurm->partition);
  });
}

void write_holder(JsonLine& line, const std::optional<Holding>& holder) {
  if (!holder) return;
  line.object("held_by", [&] {
    line.field("workload", holder->workload).field("baseline", digest_text(holder->baseline));
    line.field_unless_empty("package", holder->package);
    line.field_unless_empty("version", holder->version);
  });
}

void write_event(JsonLine& line, const Event& event) {
  line.field("schema", kEventSchema).field("host", event.host).field("run_id", event.run_id);
  line.field("seq", event.seq).field("time", time_text(event.time));
  std::visit([&](const auto& body) { write_body(line, body); }, event.body);
  if (event.level != EventLevel::kAll) line.field("events_level", name_of(event.level));
}

std::string encode_event(const Event& event) {
  JsonLine line;
  write_event(line, event);
  return line.finish();
}

}  // namespace cuwarden
