#include "alerts/facts.h"
#include "explain/analysis_output.h"

#include "baseline/records.h"

namespace cuwarden {
namespace {

void write_steps(JsonLine& line, const std::vector<Step>& steps) {
  line.objects("next", steps, [&](const Step& step) {
    line.field("purpose", step.purpose).field("command", step.command);
  });
}

void write_baseline(JsonLine& line, const NamedBaseline& baseline) {
  line.field("digest", digest_text(baseline.digest)).field("path", baseline.path);
  line.field("workload", baseline.workload).field_unless_empty("release", baseline.release);
}

void write_nearest(JsonLine& line, const Nearest& nearest) {
  line.field("digest", digest_text(nearest.digest));
  line.object("source", [&] { write_source(line, nearest.source); });
  if (nearest.difference) {
    const KernelChanges& kernels = nearest.difference->kernels;
    line.values("images", nearest.differing_images).values("changed", kernels.changed);
    line.values("added", kernels.added).values("removed", kernels.removed);
  }
  line.field("on_disk", name_of(nearest.on_disk)).field("on_disk_reason", nearest.on_disk_detail);
  if (nearest.original.empty()) return;
  line.field("original", nearest.original).field("change_count", nearest.changes.count);
  line.objects("changes", nearest.changes.first, [&](const ByteChange& change) {
    line.field("image", change.image).field_unless_empty("section", change.section);
    if (!change.section.empty()) line.field("offset", change.offset);
    line.field_unless_empty("symbol", change.symbol).field("what", change.what);
  });
}

std::string explanation_line(const Explanation& explanation) {
  JsonLine line;
  line.field("type", "explanation").field("cause", words_for(explanation.cause).name);
  if (explanation.alert != 0) line.field("alert", explanation.alert);
  line.field_unless_empty("workload", explanation.workload);
  line.field_unless_empty("verdict", explanation.kind);
  line.object("module", [&] { write_module(line, explanation.seen); });
  if (explanation.baseline)
    line.object("baseline", [&] { write_baseline(line, *explanation.baseline); });
  line.objects("known_in", explanation.holders, [&](const Holder& holder) {
    write_baseline(line, holder.baseline);
    line.flag("by_code", holder.by_code);
    line.object("source", [&] { write_source(line, holder.source); });
  });
  line.values_unless_empty("revoked", explanation.revokers);
  if (explanation.nearest)
    line.object("nearest", [&] { write_nearest(line, *explanation.nearest); });
  if (const auto& rarity = explanation.rarity) {
    line.object("rarity", [&] {
      line.field("host_count", rarity->hosts).field("fleet_size", rarity->fleet_size);
      line.field("container_image_count", rarity->container_images);
      line.field("first_seen", time_text(rarity->first_seen));
      line.flag("is_new", is_new_to_fleet(rarity->first_seen));
    });
  }
  if (explanation.was_read) {
    line.values("kernels", explanation.kernels).values("images", explanation.images);
    line.values("toolchains", explanation.toolchains);
  }
  if (explanation.process)
    line.object("process", [&] { write_process(line, *explanation.process); });
  line.field_unless_empty("evidence", explanation.evidence);
  line.values_unless_empty("notes", explanation.notes);
  write_steps(line, explanation.steps);
  return line.finish();
}

}  // namespace

void write_alert(JsonLine& line, const Alert& alert) {
  line.field("id", alert.id).field_unless_empty("workload", alert.workload);
  line.field("kind", alert.kind).field("severity", name_of(alert.severity()));
  line.field_unless_empty("owner", alert.owner)
      .field_unless_empty("fingerprint", alert.fingerprint);
  line.flag("has_mining_traits", alert.has_mining_traits);
  line.field("reason", alert.reason).field_unless_empty("path", alert.path);
  line.field("first_seen", time_text(alert.first_seen));
  line.field("last_seen", time_text(alert.last_seen));
  line.field("count", alert.count).field("denied", alert.denied).field("killed", alert.killed);
  line.field("module_count", alert.module_count).field("unlisted", alert.unlisted);
  line.field("process_count", alert.process_count);
  if (alert.host_count != 0)
    line.field("host_count", alert.host_count).values("hosts", alert.hosts);
  if (alert.newest_code) line.flag("has_new_code", alert.has_new_code());
  if (!alert.acknowledged) return;
  line.object("acknowledged", [&] {
    line.field("time", time_text(alert.acknowledged->time)).field("by", alert.acknowledged->by);
    line.field_unless_empty("note", alert.acknowledged->note);
  });
}

void write_module(JsonLine& line, const SeenModule& seen) {
  const ModuleFacts& module = seen.module;
  if (module.digest) line.field("digest", digest_text(*module.digest));
  line.field("format", name_of(module.format)).field("size", module.size);
  if (module.origin) line.field("origin", name_of(*module.origin));
  line.field_unless_empty("path", module.path).field_unless_empty("reason", seen.reason);
  line.field_unless_empty("api", seen.api).field_unless_empty("caller", seen.caller);
  if (seen.count != 0) line.field("count", seen.count);
  line.values_unless_empty("kernels", seen.kernels);
  write_examination(line, seen);
  if (seen.traits.empty()) return;
  line.objects("mining_traits", seen.traits, [&](const MiningTrait& trait) {
    line.field("kernel", trait.kernel).field("sign", trait.sign);
  });
}

std::string analysis_json(const Analysis& analysis) {
  JsonLine line;
  line.field("type", "summary").field("cause", words_for(analysis.cause()).name);
  line.object("causes", [&] {
    for (const auto& [cause, count] : analysis.causes) line.field(words_for(cause).name, count);
  });
  if (analysis.alert) {
    line.object("alert", [&] { write_alert(line, *analysis.alert); });
    line.objects("processes", analysis.processes,
                 [&](const SeenProcess& process) { write_process(line, process); });
  }
  if (const auto& package = analysis.package) {
    line.object("package", [&] {
      line.field("name", package->name).field("version", package->version);
      line.field_unless_empty("earlier_version", package->earlier_version);
    });
  }
  write_steps(line, analysis.steps);
  std::string lines = line.finish();
  for (const Explanation& explanation : analysis.explanations)
    lines += explanation_line(explanation);
  return lines;
}

}  // namespace cuwarden
