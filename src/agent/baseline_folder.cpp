#include "agent/baseline_folder.h"

#include <filesystem>

#include "base/file.h"
#include "base/text.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 8;  // Links can form a loop.
constexpr unsigned kLooksBetweenRetries = 60;
constexpr unsigned kLooksBetweenWrites = 5;
// Hundreds of large baselines take many seconds to copy, and a revocation must not wait for that.
constexpr std::chrono::milliseconds kCopyingTimePerLook(500);
constexpr std::array<std::string_view, 9> kOtherEndings = {".sig",  ".pem", ".pub",  ".md", ".txt",
                                                           ".yaml", ".tmp", ".part", "~"};

Status list_files(const fs::path& folder, int depth, std::vector<std::string>& paths) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    // Kubernetes keeps a volume's editions in hidden folders, and links to the current one.
    if (name.starts_with('.') || name == "lost+found") continue;
    std::error_code ignored;
    if (entry->is_directory(ignored)) {
      if (depth < kMaxDepth) TRY(list_files(entry->path(), depth + 1, paths));
    } else if (std::ranges::none_of(kOtherEndings,
                                    [&](auto ending) { return name.ends_with(ending); })) {
      paths.push_back(entry->path());
    }
  }
  if (error) return system_error(folder.native(), error.value());
  return Ok{};
}

std::pair<std::string, std::string> release_of(const BaselineHeader& header) {
  return {header.workload, header.release};
}

// Two people who each edit a copy of one edition arrive at the same serial.
Status check_keeps_revocations(const KeptBaseline& old, const KeptBaseline& next) {
  if (!old.header().serial || old.header().serial != next.header().serial ||
      release_of(old.header()) != release_of(next.header())) {
    return Ok{};
  }
  for (const Revocation& revocation : old.revocations()) {
    if (std::ranges::count(next.revocations(), revocation.module, &Revocation::module) != 0)
      continue;
    return fail(
        "it has the serial of the one in use, but lacks its revocation of {}; to withdraw that, "
        "give it a higher --serial",
        digest_text(revocation.module));
  }
  return Ok{};
}

std::string describe(const BaselineHeader& header) {
  std::string text = "workload " + header.workload;
  if (!header.release.empty()) text += ", release " + header.release;
  if (header.serial) text += fmt::format(", serial {}", *header.serial);
  if (!header.incomplete.empty())
    text += "; incomplete: " + shorten(join(header.incomplete, "; "), 400);
  return text;
}

}  // namespace

BaselineFolder::BaselineFolder(const AgentConfig& config, std::function<void(Notice)> notify)
    : folder_(config.baselines),
      last_good_(config.state),
      shared_(config.workloads.all_shared()),
      enforced_(config.workloads.all_enforced()),
      key_paths_(config.trust),
      notify_(std::move(notify)),
      judges_(notify_) {}

Status BaselineFolder::load(Use use) {
  if (folder_.empty()) {
    tell_faults();
    return Ok{};
  }
  keeps_last_good_ = use == Use::kKeepUpToDate;
  read_last_good();
  const Status looked = look();
  if (!looked) {
    TRY(read_keys());
    for (auto& [path, entry] : entries_) restore(entry);
    std::erase_if(entries_, [](const auto& pair) { return !pair.second.good; });
    if (entries_.empty()) return looked.error();
  }
  note_folder_fault(looked);
  publish();
  tell_faults();
  return Ok{};
}

void BaselineFolder::read_last_good() {
  auto index = last_good_.read_index();
  if (!index) {
    return notify_({"baseline", "last_good_failed",
                    "the serials and baselines of the last run are lost: " + index.error().message,
                    "", "", true});
  }
  serials_ = index->serials;
  for (const LastGood::Listed& listed : index->baselines) {
    if (!listed.path.starts_with((fs::path(folder_) / "").native())) continue;
    // The first look drops it, if its file is gone.
    entries_[listed.path] = {.unrestored = listed, .absences = 1};
  }
}

void BaselineFolder::restore(Entry& entry) {
  const auto listed = std::exchange(entry.unrestored, std::nullopt);
  if (!listed) return;
  entry.good = last_good_.restore(*listed, keys_);
  entry.signature = listed->signature;
}

void BaselineFolder::keep() {
  const bool is_due = last_good_fault_.empty() || looks_ % kLooksBetweenWrites == 0;
  if (!keeps_last_good_ || !is_due) return;
  Status written = keep_copies();
  if (is_last_good_outdated_) {
    LastGood::Index index{serials_};
    for (const auto& [path, entry] : entries_) {
      if (entry.good) index.baselines.push_back({path, entry.good->digest(), entry.signature});
    }
    // The serials are kept even where there is no room for a copy.
    Status indexed = last_good_.write_index(index);
    is_last_good_outdated_ = !indexed;
    if (!indexed) written = std::move(indexed);
  }
  if (std::exchange(last_good_fault_, written ? "" : written.error().message).empty() && !written) {
    notify_({"baseline", "last_good_failed",
             "the baselines in use cannot be kept for a restart: " + last_good_fault_, "", "",
             true});
  }
}

Status BaselineFolder::keep_copies() {
  const auto deadline = std::chrono::steady_clock::now() + kCopyingTimePerLook;
  Status all = Ok{};
  for (const auto& [path, entry] : entries_) {
    if (!entry.good || entry.good->has_copy()) continue;
    if (!entry.good->holds_bytes() && std::chrono::steady_clock::now() > deadline) continue;
    if (Status copied = last_good_.keep_copy(*entry.good); !copied) all = std::move(copied);
  }
  return all;
}

void BaselineFolder::note_folder_fault(const Status& looked) {
  const std::string fault = looked ? "" : looked.error().message;
  if (std::exchange(folder_fault_, fault) != fault && !looked) {
    notify_({"baseline", "refused", fault + "; the last good baselines stay in use", folder_, "",
             true});
  }
}

bool BaselineFolder::refresh() {
  if (folder_.empty()) return false;
  // A baseline and its signature arrive one after the other, so only a fault that lasts is told.
  std::map<std::string, std::string> stamps;
  for (const auto& [path, entry] : entries_) stamps[path] = entry.stamp;
  note_folder_fault(look());
  const bool has_changed = publish();
  for (auto& [path, entry] : entries_) entry.is_settling = stamps[path] != entry.stamp;
  tell_faults();
  return has_changed;
}

Status BaselineFolder::reconfigure(const AgentConfig& config, bool distrusts) {
  if (!entries_.empty()) TRY(TrustedKeys::read(config.trust));
  shared_ = config.workloads.all_shared();
  enforced_ = config.workloads.all_enforced();
  const bool has_other_keys = std::exchange(key_paths_, config.trust) != key_paths_;
  if (folder_.empty()) tell_faults();
  if (entries_.empty() || !(distrusts || has_other_keys)) return Ok{};
  if (read_keys() && look()) drop_unsigned();
  return Ok{};
}

void BaselineFolder::drop_unsigned() {
  if (keys_.empty()) return;
  const auto is_signed = [this](const auto& pair) {
    return pair.second.good && keys_.signer_of(pair.second.good->digest(), pair.second.signature);
  };
  // Then the keys are more likely wrong than all the baselines, and every job would be undeclared.
  if (std::ranges::none_of(entries_, is_signed)) return;
  for (auto& pair : entries_) {
    if (!is_signed(pair)) pair.second.good = nullptr;
  }
}

Status BaselineFolder::read_keys() {
  std::string keys_stamp;
  for (const std::string& path : key_paths_) keys_stamp += stamp_of(path);
  if (keys_stamp != keys_stamp_) {
    keys_ = TRY(TrustedKeys::read(key_paths_));
    keys_stamp_ = keys_stamp;
  }
  return Ok{};
}

Status BaselineFolder::look() {
  ++looks_;
  std::vector<std::string> paths;
  TRY(list_files(folder_, 0, paths));
  // A new installation has neither baselines nor a key, and gets both later.
  if (!paths.empty()) TRY(read_keys());
  std::sort(paths.begin(), paths.end());
  for (auto& [path, entry] : entries_) ++entry.absences;
  for (const std::string& path : paths) {
    Entry& entry = entries_[path];
    entry.absences = 0;
    const std::string stamp = stamp_of(path) + stamp_of(signature_path(path)) + keys_stamp_;
    // A read can fail for a passing reason.
    const bool is_due = !entry.fault.empty() && looks_ % kLooksBetweenRetries == 0;
    const bool has_changed = std::exchange(entry.stamp, stamp) != stamp;
    if (has_changed) entry.is_fault_told = false;
    if (!has_changed && !is_due) continue;
    const Status accepted = read(path, entry);
    entry.fault = accepted ? "" : accepted.error().message;
    // Most errors name the file, and so does the notice.
    if (entry.fault.starts_with(path + ": ")) entry.fault.erase(0, path.size() + 2);
  }
  if (!paths.empty()) {
    for (auto& [path, entry] : entries_) restore(entry);
  }
  drop_superseded();
  drop_absent();
  return Ok{};
}

Status BaselineFolder::read(const std::string& path, Entry& entry) {
  entry.older_edition_of.reset();
  // Opening a FIFO would block for good.
  TRY(open_regular_file(path));
  BaselineBytes bytes = TRY(BaselineBytes::read(path));
  std::string signature = keys_.empty() ? "" : TRY(read_signature(path));
  const auto next = TRY(KeptBaseline::check(path, std::move(bytes), signature, keys_));
  if (const Status latest = serials_.check(next->header()); !latest) {
    entry.older_edition_of = release_of(next->header());
    return fail("{}; give it a higher --serial", latest.error().message);
  }
  if (entry.unrestored && entry.unrestored->digest == next->digest()) entry.unrestored.reset();
  restore(entry);
  if (entry.good) TRY(check_keeps_revocations(*entry.good, *next));
  if (!entry.good || entry.good->digest() != next->digest()) {
    TRY(judges_.prepare(next, entry.good.get()));
    entry.good = next;
    entry.is_expiry_told = false;
    serials_.note(next->header());
  }
  entry.signature = std::move(signature);
  is_last_good_outdated_ = true;
  return Ok{};
}

void BaselineFolder::drop_superseded() {
  for (auto& [path, entry] : entries_) {
    const Status current = entry.good ? serials_.check(entry.good->header()) : Ok{};
    if (current) continue;
    entry.older_edition_of = release_of(std::exchange(entry.good, nullptr)->header());
    entry.fault = current.error().message;
    entry.is_fault_told = false;
  }
}

void BaselineFolder::drop_absent() {
  std::set<Release> rolled_back;
  for (const auto& [path, entry] : entries_) {
    if (entry.absences == 0 && entry.older_edition_of) rolled_back.insert(*entry.older_edition_of);
  }
  // One look can fall between the steps of a replacement.
  std::erase_if(entries_, [&](const auto& pair) {
    const Entry& entry = pair.second;
    return entry.absences > 1 &&
           !(entry.good && rolled_back.contains(release_of(entry.good->header())));
  });
}

void BaselineFolder::tell_faults() {
  size_t count = folder_fault_.empty() ? 0 : 1;
  for (auto& [path, entry] : entries_) {
    const std::string workload = entry.good ? entry.good->header().workload : "";
    const bool is_refused = !entry.fault.empty() && !entry.is_settling;
    if (is_refused && !std::exchange(entry.is_fault_told, true)) {
      notify_({"baseline", "refused",
               entry.fault + (entry.good ? "; the last good one stays in use" : ""), path, workload,
               true});
    }
    const auto expiry = entry.good ? entry.good->header().expires : std::nullopt;
    const bool has_expired = expiry && *expiry < now();
    if (has_expired && !std::exchange(entry.is_expiry_told, true)) {
      notify_({"baseline", "expired",
               fmt::format("it expired at {}, and stays in use", time_text(*expiry)), path,
               workload, true});
    }
    count += is_refused || has_expired ? 1 : 0;
  }
  fault_count_ = count + tell_faults_of_workloads();
}

size_t BaselineFolder::tell_faults_of_workloads() {
  std::set<std::string> faulty;
  const auto note = [&](const std::string& workload, const char* status, const char* problem) {
    if (faulty.insert(workload).second && !faulty_workloads_.contains(workload))
      notify_({"baseline", status, fmt::format("workload {} {}", workload, problem), "", workload,
               true});
  };
  for (const std::string& workload : shared_) {
    if (!judges_.has_baseline_for(workload))
      note(workload, "missing", "is shared, but has no usable baseline; add one");
  }
  for (const std::string& pattern : enforced_) {
    const auto is_named = [&](const auto& pair) {
      return pair.second.good && matches({pattern}, pair.second.good->header().workload);
    };
    if (std::ranges::none_of(entries_, is_named))
      note(pattern, "missing", "is enforced, but has no usable baseline; add one");
  }
  std::set<std::string> with_deny_list;
  std::set<std::string> with_other_baseline;
  for (const auto& [path, entry] : entries_) {
    if (!entry.good) continue;
    const BaselineHeader& header = entry.good->header();
    (header.is_deny_list() ? with_deny_list : with_other_baseline).insert(header.workload);
  }
  for (const std::string& workload : with_deny_list) {
    if (with_other_baseline.contains(workload) || std::ranges::count(shared_, workload) != 0)
      continue;
    note(workload, "not_shared", "is a deny list that applies to no other job; add it to `shared`");
  }
  faulty_workloads_ = std::move(faulty);
  return faulty_workloads_.size();
}

bool BaselineFolder::publish() {
  KeptBaselines current;
  for (const auto& [path, entry] : entries_) {
    if (entry.good) current.push_back(entry.good);
  }
  const KeptBaselines before = in_use();
  judges_.use(current);
  if (current != before) {
    is_last_good_outdated_ = true;
    const std::lock_guard lock(mutex_);
    in_use_ = current;
  }
  keep();
  if (current == before) return false;
  // Only now, so that whoever reads of a baseline can rely on it.
  const auto tell = [&](const char* status, const KeptBaseline& file) {
    const auto entry = entries_.find(file.path());
    const bool is_copy =
        entry != entries_.end() && entry->second.good && !entry->second.fault.empty();
    notify_({"baseline", status, describe(file.header()) + (is_copy ? "; the last good copy" : ""),
             file.path(), file.header().workload});
  };
  for (const auto& file : current) {
    if (std::ranges::count(before, file) == 0) tell("loaded", *file);
  }
  for (const auto& file : before) {
    if (std::ranges::count(current, file->path(), &KeptBaseline::path) == 0) tell("removed", *file);
  }
  return true;
}

KeptBaselines BaselineFolder::in_use() {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

}  // namespace cuwarden
