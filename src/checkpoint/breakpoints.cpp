#include "checkpoint/breakpoints.h"

#include <unistd.h>

#include <filesystem>
#include <set>

#include "checkpoint/saved_files.h"
#include "platform/mapped_file.h"
#include "platform/proc.h"
#include "platform/processor.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

namespace fs = std::filesystem;

// Other tools may have probes in the same page. One that differs by more is not the driver's.
constexpr size_t kMaxBreakpointsInPage = 64;
constexpr size_t kMaxListSize = 1 << 30;
constexpr std::chrono::seconds kExamineLimit(20);

// The pages of drivers in which load calls start.
using ProbedPages = std::set<std::string>;

// A tenant chooses its driver, and this runs as root, so a worker parses the file.
Status add_probed_pages(const FileDescriptor& driver, ProbedPages& pages) {
  WorkerPool examiner(std::string(kExamineJob), kExamineLimit);
  const auto entries = read_at<DriverEntries>(TRY(examiner.ask({}, driver.get()).reply), 0);
  if (!entries || entries->kind != LibraryKind::kDriver)
    return fail("is not NVIDIA's driver library");
  for (const uint64_t offset : entries->distinct_offsets()) {
    std::string page(kPageSize, '\0');
    if (pread(driver.get(), page.data(), kPageSize,
              static_cast<off_t>(offset / kPageSize * kPageSize)) < 0)
      return system_error("cannot read it");
    pages.insert(std::move(page));
  }
  return Ok{};
}

// Gives 0 unless `saved` is `original` but for breakpoints.
size_t count_breakpoints(Bytes saved, Bytes original) {
  size_t count = 0;
  for (size_t at = 0; at < kPageSize; ++at) {
    if (saved[at] == original[at]) continue;
    if (saved[at] != kBreakpoint || ++count > kMaxBreakpointsInPage) return 0;
  }
  return count;
}

// Such a file is whole pages and nothing else.
Result<uint64_t> clean_pages(const std::string& path, const ProbedPages& pages) {
  const MappedFile mapped = TRY(MappedFile::open(path));
  const Bytes all = mapped.bytes();
  if (all.size() % kPageSize != 0)
    return fail("{}: it does not hold plain pages; it may be compressed or cut short", path);
  const FileDescriptor file = TRY(open_file(path, O_WRONLY));
  uint64_t removed = 0;
  for (size_t start = 0; start < all.size(); start += kPageSize) {
    for (const std::string& original : pages) {
      const size_t count = count_breakpoints(all.substr(start, kPageSize), original);
      if (count != 0 && pwrite(file.get(), original.data(), kPageSize, static_cast<off_t>(start)) !=
                            static_cast<ssize_t>(kPageSize))
        return system_error(path);
      removed += count;
    }
  }
  if (removed != 0 && fsync(file.get()) != 0) return system_error(path);
  return removed;
}

Result<std::vector<std::string>> list_page_files(fs::path folder) {
  std::vector<std::string> paths;
  std::error_code error;
  // A checkpoint that follows a pre-dump holds only the pages that have changed since.
  for (std::set<fs::path> seen; seen.insert(folder = fs::canonical(folder, error)).second && !error;
       folder /= "parent") {
    for (const auto& entry : fs::directory_iterator(folder, error)) {
      const std::string name = entry.path().filename();
      if (name.starts_with("pages-") && name.ends_with(".img")) paths.push_back(entry.path());
    }
    if (!error && !fs::is_symlink(fs::symlink_status(folder / "parent"))) break;
  }
  if (error) return system_error("the folder, or the earlier one that it links to", error.value());
  if (paths.empty()) return fail("it has no pages-*.img; they may have gone to a page server");
  return paths;
}

Result<InstalledDriver> find_driver(const SavedFile& saved, const std::string& root,
                                    const std::vector<std::string>& named_drivers) {
  std::vector<InstalledDriver> candidates;
  if (auto file = open_under(TRY(open_file(root, O_PATH)), saved.path))
    candidates.push_back({saved.path, std::move(*file)});
  for (const std::string& path : named_drivers)
    candidates.push_back({path, TRY(open_regular_file(path))});
  for (InstalledDriver& driver : open_installed_drivers()) candidates.push_back(std::move(driver));
  for (InstalledDriver& driver : candidates) {
    struct stat status {};
    if (fstat(driver.file.get(), &status) == 0 && std::cmp_equal(status.st_size, saved.size))
      return std::move(driver);
  }
  return fail("its processes have the driver {}, of {} bytes; name that file with --driver",
              saved.path, saved.size);
}

}  // namespace

Result<Cleaning> remove_breakpoints(const std::string& folder, const std::string& root,
                                    const std::vector<std::string>& named_drivers) {
  std::map<std::string, FileDescriptor> drivers;
  for (const std::string& path : named_drivers) drivers[path] = TRY(open_regular_file(path));
  const std::string list = folder + "/files.img";
  if (access(list.c_str(), F_OK) != 0) return system_error(folder + " is no checkpoint: files.img");
  for (const SavedFile& saved :
       TRY(read_saved_files(TRY(read_file(list, kMaxListSize))).about(list))) {
    if (kind_by_name(saved.path) != LibraryKind::kDriver) continue;
    InstalledDriver driver = TRY(find_driver(saved, root, named_drivers).about(folder));
    drivers[driver.path] = std::move(driver.file);
  }
  Cleaning done;
  ProbedPages pages;
  for (const auto& [path, file] : drivers) {
    TRY(add_probed_pages(file, pages).about(path));
    done.drivers.push_back(path);
  }
  if (drivers.empty()) return done;
  for (const std::string& path : TRY(list_page_files(folder).about(folder)))
    done.breakpoints += TRY(clean_pages(path, pages));
  return done;
}

}  // namespace cuwarden
