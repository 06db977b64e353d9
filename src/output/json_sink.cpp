#include "output/json_sink.h"

#include <unistd.h>

#include <span>

#include "base/json_writer.h"

namespace cuwarden {
namespace {

// A module can have thousands of kernels, and log pipelines drop long lines.
constexpr size_t kMaxListedKernels = 32;
constexpr std::chrono::milliseconds kRotationLookInterval(1);

Result<FileDescriptor> open_for_appending(const std::string& path) {
  return open_file(path, O_WRONLY | O_CREAT | O_APPEND, 0666);
}

void write_kernels(JsonLine& line, std::string_view name, const std::vector<std::string>& kernels) {
  if (kernels.empty()) return;
  line.object(name, [&] {
    line.field("count", kernels.size());
    line.values("names", std::span(kernels).first(std::min(kernels.size(), kMaxListedKernels)));
  });
}

void write_process(JsonLine& line, const Process& process) {
  line.object("process", [&] {
    line.field("pid", process.pid);
    if (process.start_time) line.field("start_time", time_text(*process.start_time));
    line.field_unless_empty("exe", process.exe);
    if (process.uid) line.field("uid", *process.uid);
  });
  if (const auto& pod = process.pod) {
    line.object("pod", [&] {
      line.field_unless_empty("namespace", pod->name_space).field_unless_empty("name", pod->name);
      line.field_unless_empty("uid", pod->uid).field_unless_empty("owner", pod->owner);
    });
  }
  const Container& container = process.container;
  if (container.id.empty()) return;
  line.object("container", [&] {
    line.field("id", container.id).field_unless_empty("name", container.name);
    line.field_unless_empty("image", container.image);
    line.field_unless_empty("image_digest", container.image_digest);
    if (container.is_unverified) line.flag("unverified", true);
  });
}

void write_verdict(JsonLine& line, const Verdict& verdict) {
  line.field("workload", verdict.workload).field("baseline", digest_text(verdict.baseline));
  line.field("verdict", name_of(verdict.kind)).field("reason", verdict.reason);
}

void write_evidence(JsonLine& line, const Verdict& verdict) {
  write_kernels(line, "kernels", verdict.kernels);
  if (!verdict.traits.empty()) {
    line.objects(
        "mining_traits",
        std::span(verdict.traits).first(std::min(verdict.traits.size(), kMaxListedKernels)),
        [&](const MiningTrait& trait) {
          line.field("kernel", trait.kernel).field("sign", trait.sign);
        });
  }
  if (verdict.generator) line.field("generator", digest_text(*verdict.generator));
  line.field_unless_empty("generator_kind", verdict.generator_kind);
  if (!verdict.nearest) return;
  line.object("nearest", [&] {
    line.field("digest", digest_text(*verdict.nearest));
    line.field_unless_empty("path", verdict.nearest_path);
    write_kernels(line, "changed", verdict.changes.changed);
    write_kernels(line, "added", verdict.changes.added);
    write_kernels(line, "removed", verdict.changes.removed);
  });
}

void write_module(JsonLine& line, const ModuleFacts& module) {
  if (module.digest) line.field("digest", digest_text(*module.digest));
  line.field("format", name_of(module.format)).field("size", module.size);
  if (module.origin) line.field("origin", name_of(*module.origin));
  line.field_unless_empty("path", module.path);
}

void write_body(JsonLine& line, const LoadEvent& load) {
  line.field("type", "load").field("load_id", load.load_id).field("api", load.api);
  write_verdict(line, load.verdict);
  line.field("action", name_of(load.action));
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
  if (gap.kind == GapKind::kLost) line.field("count", gap.count);
  if (gap.module) {
    line.field("load_id", gap.load_id).field("api", gap.api);
    line.object("module", [&] { write_module(line, *gap.module); });
  }
  if (gap.module || gap.action != Action::kAllowed) line.field("action", name_of(gap.action));
  if (gap.process) write_process(line, *gap.process);
  if (gap.alert != 0) line.field("alert", gap.alert);
}

void write_body(JsonLine& line, const Notice& notice) {
  line.field("type", notice.type).field("status", notice.status).flag("fault", notice.is_fault);
  line.field_unless_empty("workload", notice.workload).field("reason", notice.reason);
  line.field_unless_empty("path", notice.path);
}

}  // namespace

std::string event_line(const Event& event) {
  JsonLine line;
  line.field("schema", kEventSchema).field("host", event.host).field("run_id", event.run_id);
  line.field("seq", event.seq).field("time", time_text(event.time));
  std::visit([&](const auto& body) { write_body(line, body); }, event.body);
  return line.finish();
}

Result<std::unique_ptr<Sink>> JsonSink::open(const std::string& path, Rotation rotation) {
  // A stream is shared, not opened anew, so that the command's output and ours keep their places.
  const int stream = path == "-" || path == "/dev/stdout" ? STDOUT_FILENO
                     : path == "/dev/stderr"              ? STDERR_FILENO
                                                          : -1;
  FileDescriptor file = stream >= 0 ? FileDescriptor(fcntl(stream, F_DUPFD_CLOEXEC, 3))
                                    : TRY(open_for_appending(path));
  if (!file) return system_error(path);
  return std::unique_ptr<Sink>(
      new JsonSink(std::move(file), path, stream >= 0 ? Rotation::kIgnore : rotation));
}

void JsonSink::follow_rotation() {
  const auto time = std::chrono::steady_clock::now();
  if (time < next_look_) return;
  next_look_ = time + kRotationLookInterval;
  struct stat named {};
  struct stat opened {};
  if (stat(name_.c_str(), &named) == 0 && fstat(file_.get(), &opened) == 0 &&
      named.st_dev == opened.st_dev && named.st_ino == opened.st_ino) {
    return;
  }
  // Until a new one can be made, the old one is better than none.
  if (auto file = open_for_appending(name_)) {
    file_ = std::move(*file);
    line_cut_short_ = false;
  }
}

Status JsonSink::write(const Event& event) {
  if (rotation_ == Rotation::kFollow) follow_rotation();
  // After a full disk, the next event must not be glued to half of the last.
  const std::string line = (line_cut_short_ ? "\n" : "") + event_line(event);
  Status written = write_all(file_.get(), line);
  line_cut_short_ = !written;
  return std::move(written).about("cannot write events to " + name_);
}

}  // namespace cuwarden
