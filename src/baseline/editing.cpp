#include "baseline/editing.h"

#include <unistd.h>

#include "base/atomic_file.h"
#include "base/module_bytes.h"
#include "base/tell.h"
#include "base/text.h"
#include "baseline/baseline_file.h"
#include "baseline/signature.h"
#include "gpucode/module_reader.h"
#include "platform/mapped_file.h"

namespace cuwarden {
namespace {

Status apply(const Labels& labels, BaselineHeader& header) {
  if (labels.release) header.release = *labels.release;
  if (labels.serial) {
    header.serial = parse_number<uint64_t>(*labels.serial);
    if (!header.serial) return fail("--serial: \"{}\" is not a whole number", *labels.serial);
  }
  if (labels.expires == "never") {
    header.expires.reset();
  } else if (labels.expires) {
    header.expires = TRY(parse_time_option("--expires", *labels.expires));
  }
  return Ok{};
}

// What the found modules are added to.
Result<Baseline> starting_point(const Destination& destination) {
  if (!destination.append || is_missing(destination.output)) {
    Baseline empty;
    empty.header.workload = destination.workload;
    return empty;
  }
  Baseline existing = TRY(read_baseline(destination.output));
  TRY(check_belongs_to(destination.workload, destination.output, existing.header));
  return existing;
}

// A slip of the hand must not cost a library, nor a baseline that this version cannot read.
Status check_replaceable(const std::string& path) {
  const auto file = MappedFile::open(path);
  if (!file) return Ok{};
  if (content_of(file->bytes()) != CW_TEXT || format_of(file->bytes()) != Format::kOther) {
    return fail("{} is a program or GPU code, so it is not replaced with a baseline", path);
  }
  if (const auto old = BaselineFile::open(path);
      !old && old.error().message.ends_with(kUpgradeAdvice))
    return old.error();
  return Ok{};
}

Result<std::string> store_with_suffix(const Destination& destination, Baseline found,
                                      const std::string& suffix) {
  // Ranks of one job may append at the same time, so the file is read again under the lock.
  const UpdateLock lock(destination.output);
  Baseline baseline = TRY(starting_point(destination));
  const size_t before = baseline.modules.size();
  const size_t count = found.modules.size();
  const std::string reasons = join(found.header.incomplete, ", and ");
  baseline.absorb(std::move(found));
  if (!destination.append) inherit_from_replaced(destination.output, baseline);

  const std::string path = destination.output + suffix;
  TRY(save_baseline(path, destination.labels, baseline));
  std::string text = fmt::format("{} into {}", counted(count, "module"), path);
  if (destination.append) text += fmt::format(" ({} new)", baseline.modules.size() - before);
  if (!reasons.empty()) text += ", marked incomplete because " + reasons;
  if (!suffix.empty()) text += fmt::format("; {} was not written", destination.output);
  return text;
}

Result<SharedBaseline> open_or_start(const Destination& destination) {
  const std::string& path = destination.output;
  const bool names_workload = !destination.workload.empty();
  if (is_missing(path)) {
    if (!names_workload)
      return fail("{}: {}; to start a new baseline, add --workload NAME", path, error_text(ENOENT));
    TRY(check_workload_name(destination.workload));
    return as_file({.header = {.workload = destination.workload}});
  }
  auto file = std::make_shared<const BaselineFile>(TRY(BaselineFile::open(path)));
  if (names_workload) TRY(check_belongs_to(destination.workload, path, file->header()));
  return file;
}

}  // namespace

bool is_missing(const std::string& path) {
  return access(path.c_str(), F_OK) != 0 && errno == ENOENT;
}

Status check_belongs_to(std::string_view workload, const std::string& path,
                        const BaselineHeader& header) {
  if (header.workload == workload) return Ok{};
  return fail(R"({} belongs to the workload "{}", not "{}")", path, header.workload, workload);
}

void inherit_from_replaced(const std::string& path, Baseline& baseline) {
  const auto bytes = BaselineBytes::read(path);
  if (!bytes || bytes->all->empty()) return;
  const auto old = BaselineFile::parse(*bytes, path, {});
  if (!old)
    return tell(
        fmt::format("warning: nothing is kept of the old {}: {}", path, old.error().message));
  const size_t before = baseline.revocations.size();
  baseline.revocations.insert(old->revocations().begin(), old->revocations().end());
  if (baseline.revocations.size() > before) {
    tell(fmt::format("kept the {} of {}",
                     counted(baseline.revocations.size() - before, "revocation"), path));
  }
  size_t dropped = 0;
  old->for_each_module([&](const Digest& digest, const ModuleRecord& record) {
    const auto is_approval = [](const Source& source) { return source.how == kApproved; };
    if (!baseline.modules.contains(digest))
      dropped += std::count_if(record.sources.begin(), record.sources.end(), is_approval);
  });
  for (const Approval& generator : old->header().generators)
    if (generator.second.how == kApproved && !baseline.header.generators.contains(generator))
      ++dropped;
  if (dropped != 0)
    tell(fmt::format("warning: the {} of the old {} will be gone", counted(dropped, "approval"),
                     path));
}

Result<Time> parse_time_option(std::string_view flag, const std::string& text) {
  const auto time = parse_time(text);
  if (!time)
    return fail("{}: \"{}\" is not a date like 2030-01-31, or a time like 2030-01-31T12:00:00Z",
                flag, text);
  return *time;
}

Status check_output(const std::string& path) {
  TRY(check_writable(path));
  return check_replaceable(path);
}

Status check_destination(const Destination& destination) {
  TRY(check_workload_name(destination.workload));
  TRY(check_output(destination.output));
  Baseline start = TRY(starting_point(destination));
  return apply(destination.labels, start.header);
}

Result<std::string> store_found(const Destination& destination, Baseline found, bool fell_short) {
  return store_with_suffix(destination, std::move(found), fell_short ? ".incomplete" : "");
}

Result<std::string> store_unapproved(const Destination& destination, Baseline found) {
  return store_with_suffix(destination, std::move(found), ".unapproved");
}

Status update_baseline(const Destination& destination,
                       const std::function<Status(Baseline&, const BaselineSet& before)>& change) {
  const std::string& path = destination.output;
  const Labels& labels = destination.labels;
  const UpdateLock lock(path);
  const bool is_new = is_missing(path);
  const SharedBaseline file = TRY(open_or_start(destination));
  Baseline baseline = TRY(file->read_whole().about(path));
  TRY(change(baseline, BaselineSet({file})));
  if (is_new) return save_baseline(path, labels, baseline);
  if (auto& serial = baseline.header.serial; serial && !labels.serial && ++*serial == 0)
    return fail("{}: its serial cannot be raised any further; give it a new --release and --serial",
                path);
  TRY(save_baseline(path, labels, baseline));
  if (baseline.header.serial > file->header().serial) {
    tell(
        fmt::format("its serial is now {}, so any baseline of the same workload and release with a "
                    "lower one stops applying",
                    baseline.header.serial.value_or(0)));
  }
  return Ok{};
}

Status check_not_revoked(const Digest& digest, const ModuleRecord& record,
                         const BaselineSet& baselines) {
  const Revocation* revocation = baselines.look_up(digest, &record, now()).revocation;
  if (revocation == nullptr) return Ok{};
  return fail(
      "{} was revoked by {}: {}; withdraw that first with `cuwarden baseline revoke --undo "
      "BASELINE {}`",
      digest_text(digest), revocation->by, revocation->reason, digest_text(revocation->module));
}

Status save_baseline(const std::string& path, const Labels& labels, Baseline& baseline) {
  TRY(apply(labels, baseline.header));
  const std::string bytes = TRY(encode_baseline(baseline));
  const auto old = BaselineFile::open(path);
  const bool outdates_signature =
      !is_missing(signature_path(path)) && (!old || old->digest() != sha256(bytes));
  Serials serials;
  if (old) serials.note(old->header());
  if (const Status latest = serials.check(baseline.header); !latest) {
    tell(
        fmt::format("warning: an agent that has seen the old {} will refuse the new one: {}; "
                    "choose a higher one with --serial",
                    path, latest.error().message));
  }
  TRY(write_atomically(path, bytes));
  if (outdates_signature)
    tell(fmt::format("{} no longer matches; sign the baseline again", signature_path(path)));
  if (baseline.header.has_expired(now()))
    tell(fmt::format("warning: {} has expired already", path));
  return Ok{};
}

}  // namespace cuwarden
