#include "agent/status_record.h"

#include <unistd.h>

#include "alerts/state_group.h"
#include "base/json_reader.h"
#include "base/text.h"

namespace cuwarden {
namespace {

constexpr size_t kKeySize = 32;

enum class Existing { kKeep, kReplace };

// A reader never sees half of the content.
Status publish(const std::string& path, std::string_view content, Existing existing) {
  const std::string draft =
      fmt::format("{}/.draft-{}", path.substr(0, path.rfind('/')), TRY(random_hex(4)));
  const FileDescriptor file = TRY(open_file(draft, O_WRONLY | O_CREAT | O_EXCL, 0600));
  (void)set_readers(draft, readers_of(path));
  Status written = write_all(file.get(), content);
  if (written && fsync(file.get()) != 0) written = system_error(draft);
  if (written) {
    const int failed = existing == Existing::kKeep ? link(draft.c_str(), path.c_str())
                                                   : rename(draft.c_str(), path.c_str());
    if (failed != 0 && errno != EEXIST) written = system_error(path);
  }
  unlink(draft.c_str());
  return written;
}

}  // namespace

void write_status(JsonLine& line, const AgentStatus& status) {
  line.field("version", status.version).field("drivers", status.drivers);
  line.field("baseline_faults", status.baseline_faults);
  line.objects("baselines", status.baselines, [&](const UsedBaseline& baseline) {
    line.field("digest", digest_text(baseline.digest)).field("workload", baseline.workload);
    line.field_unless_empty("release", baseline.release).field("serial", baseline.serial);
    line.flag("deny_list", baseline.is_deny_list).flag("shared", baseline.is_shared);
  });
}

Result<AgentStatus> decode_status(std::string_view text) {
  JsonDocument document;
  const JsonObject object = TRY(document.parse(text));
  AgentStatus status{std::string(object.text("version")), object.number("drivers"),
                     object.number("baseline_faults")};
  for (const JsonObject& baseline : object.objects("baselines")) {
    const auto digest = parse_digest(baseline.text("digest"));
    if (!digest) baseline.reject("digest");
    status.baselines.push_back({digest.value_or(Digest{}), std::string(baseline.text("workload")),
                                std::string(baseline.optional_text("release")),
                                baseline.number("serial"), baseline.optional_flag("deny_list"),
                                baseline.optional_flag("shared")});
  }
  TRY(document.check());
  return status;
}

void StatusRecord::update(const AgentStatus& status) {
  // An agent that has been relieved may have written last.
  if (written_ == status && stamp_of(path_) == stamp_) return;
  written_.reset();
  JsonLine line;
  write_status(line, status);
  if (!publish(path_, line.finish(), Existing::kReplace)) {
    // On a full disk, an earlier status would vouch for baselines that may be gone.
    unlink(path_.c_str());
  } else if (node_key(folder_)) {
    written_ = status;
    stamp_ = stamp_of(path_);
  }
}

Result<std::string> node_key(const std::string& state_folder) {
  const std::string path = state_folder + "/node.key";
  if (access(path.c_str(), F_OK) != 0 && errno == ENOENT) {
    TRY(publish(path, TRY(random_hex(kKeySize)) + "\n", Existing::kKeep)
            .about("there is no node.key, which the agent makes at its start"));
  }
  const std::string text = TRY(read_file(path, 4 * kKeySize));
  std::string key(kKeySize, '\0');
  if (!from_hex(std::string_view(text).substr(0, 2 * kKeySize), key.data(), key.size()))
    return fail("{}: it is damaged; delete it, and the node joins the fleet anew", path);
  return key;
}

}  // namespace cuwarden
