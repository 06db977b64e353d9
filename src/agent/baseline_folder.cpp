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

std::string stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return "none ";
  return fmt::format("{} {} {} {} {} ", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::pair<std::string, std::string> release_of(const BaselineHeader& header) {
  return {header.workload, header.release};
}

// Two people who each edit a copy of one edition arrive at the same serial.
Status check_keeps_revocations(const BaselineFile& old, const BaselineFile& next) {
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
      state_folder_(config.state),
      key_paths_(config.trust),
      notify_(std::move(notify)) {}

Status BaselineFolder::load(Use use) {
  keeps_last_good_ = use == Use::kKeepUpToDate;
  TRY(read_keys());
  restore();
  const Status looked = look();
  if (!looked && entries_.empty()) return looked.error();
  note_folder_fault(looked);
  publish();
  tell_faults();
  return Ok{};
}

void BaselineFolder::restore() {
  auto kept = read_last_good(state_folder_, keys_);
  if (!kept) {
    return notify_({"baseline", "last_good_failed",
                    "the serials and baselines of the last run are lost: " + kept.error().message,
                    "", "", true});
  }
  serials_ = kept->serials;
  for (const SignedBaseline& baseline : kept->baselines) {
    const std::string& path = baseline.file->path();
    if (!path.starts_with((fs::path(folder_) / "").native())) continue;
    // The first look drops it, if its file is gone.
    entries_[path] = {.good = baseline.file, .signature = baseline.signature, .absences = 1};
  }
}

void BaselineFolder::keep() {
  const bool is_due = last_good_fault_.empty() || looks_ % kLooksBetweenWrites == 0;
  if (!keeps_last_good_ || !is_last_good_outdated_ || !is_due) return;
  LastGood last_good{serials_};
  for (const auto& [path, entry] : entries_) {
    if (entry.good) last_good.baselines.push_back({entry.good, entry.signature});
  }
  const Status written = write_last_good(state_folder_, last_good);
  is_last_good_outdated_ = !written;
  if (std::exchange(last_good_fault_, written ? "" : written.error().message).empty() && !written) {
    notify_({"baseline", "last_good_failed",
             "the baselines in use cannot be kept for a restart: " + last_good_fault_, "", "",
             true});
  }
}

void BaselineFolder::note_folder_fault(const Status& looked) {
  const std::string fault = looked ? "" : looked.error().message;
  if (std::exchange(folder_fault_, fault) != fault && !looked) {
    notify_({"baseline", "refused", fault + "; the last good baselines stay in use", folder_, "",
             true});
  }
}

bool BaselineFolder::refresh() {
  // A baseline and its signature arrive one after the other, so only a fault that lasts is told.
  std::map<std::string, std::string> stamps;
  for (const auto& [path, entry] : entries_) stamps[path] = entry.stamp;
  note_folder_fault(look());
  const bool has_changed = publish();
  for (auto& [path, entry] : entries_) entry.is_settling = stamps[path] != entry.stamp;
  tell_faults();
  return has_changed;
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
  TRY(read_keys());
  std::vector<std::string> paths;
  TRY(list_files(folder_, 0, paths));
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
    if (has_changed || is_due) read(path, entry);
  }
  drop_superseded();
  drop_absent();
  return Ok{};
}

void BaselineFolder::read(const std::string& path, Entry& entry) {
  // Opening a FIFO would block for good.
  const auto regular = open_regular_file(path);
  const auto opened = regular ? open_signed(path, keys_) : regular.error();
  Status accepted = opened ? serials_.check(opened->file->header()) : opened.error();
  entry.older_edition_of.reset();
  if (opened && !accepted) entry.older_edition_of = release_of(opened->file->header());
  if (entry.older_edition_of)
    accepted = fail("{}; give it a higher --serial", accepted.error().message);
  if (accepted && entry.good) accepted = check_keeps_revocations(*entry.good, *opened->file);
  entry.fault = accepted ? "" : accepted.error().message;
  // Most errors name the file, and so does the notice.
  if (entry.fault.starts_with(path + ": ")) entry.fault.erase(0, path.size() + 2);
  if (!accepted) return;
  is_last_good_outdated_ = true;
  entry.signature = opened->signature;
  if (entry.good && entry.good->digest() == opened->file->digest()) return;
  entry.good = opened->file;
  entry.is_expiry_told = false;
  serials_.note(entry.good->header());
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
  fault_count_ = count;
}

bool BaselineFolder::publish() {
  std::vector<SharedBaseline> current;
  for (const auto& [path, entry] : entries_) {
    if (entry.good) current.push_back(entry.good);
  }
  const std::vector<SharedBaseline> before = in_use();
  if (current != before) {
    std::map<std::string, std::shared_ptr<const Judge>> judges;
    std::map<std::string, std::vector<SharedBaseline>> by_workload;
    for (const SharedBaseline& file : current) by_workload[file->header().workload].push_back(file);
    for (auto& [workload, files] : by_workload) {
      auto judge = judge_for(workload);
      const bool is_same = judge && judge->baselines().files() == files;
      judges[workload] = is_same ? judge : std::make_shared<const Judge>(std::move(files));
    }
    is_last_good_outdated_ = true;
    const std::lock_guard lock(mutex_);
    judges_.swap(judges);
    in_use_ = current;
  }
  keep();
  // Only now, so that whoever reads of a baseline can rely on it.
  const auto tell = [&](const char* status, const BaselineFile& file) {
    const auto entry = entries_.find(file.path());
    const bool is_copy =
        entry != entries_.end() && entry->second.good && !entry->second.fault.empty();
    notify_({"baseline", status, describe(file.header()) + (is_copy ? "; the last good copy" : ""),
             file.path(), file.header().workload});
  };
  for (const SharedBaseline& file : current) {
    if (std::ranges::count(before, file) == 0) tell("loaded", *file);
  }
  for (const SharedBaseline& file : before) {
    if (std::ranges::count(current, file->path(), &BaselineFile::path) == 0) tell("removed", *file);
  }
  return current != before;
}

std::shared_ptr<const Judge> BaselineFolder::judge_for(const std::string& workload) {
  const std::lock_guard lock(mutex_);
  const auto found = judges_.find(workload);
  return found == judges_.end() ? nullptr : found->second;
}

std::vector<SharedBaseline> BaselineFolder::in_use() {
  const std::lock_guard lock(mutex_);
  return in_use_;
}

}  // namespace cuwarden
