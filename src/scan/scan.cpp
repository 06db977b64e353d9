#include "scan/scan.h"

#include <unistd.h>

#include "platform/mapped_file.h"
#include "scan/file_scanner.h"
#include "scan/folder_walk.h"
#include "scan/listing.h"
#include "scan/registry.h"
#include "unpack/libarchive.h"
#include "unpack/watchdog.h"

namespace cuwarden {
namespace {

constexpr std::string_view kStandardInput = "-";
constexpr size_t kMinMappedSize = 96 << 10;

// Checks the file once the last task that reads it is over.
struct OpenFile {
  MappedFile file;
  Node& node;

  OpenFile(MappedFile opened, Node& of) : file(std::move(opened)), node(of) {}
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory throws.
  ~OpenFile() {
    if (const Status same = file.check_unchanged(); !same)
      node.faults.push_back(same.error().message);
  }
};

class Scan {
 public:
  Scan(const ScanOptions& options, ModuleCollector& collector, ScanProgress& progress)
      : options_(options),
        progress_(progress),
        finder_(pool_, collector, progress),
        context_{options, pool_, finder_, metadata_} {}

  Status add_root(std::string path) {
    const bool is_stream = path == kStandardInput || is_registry_reference(path);
    struct stat status {};
    if (!is_stream && stat(path.c_str(), &status) != 0) return system_error(path);
    if (!is_stream && !S_ISDIR(status.st_mode)) TRY(open_regular_file(path));
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    const auto [root, is_new] = roots_.try_emplace(path);
    if (!is_new) return Ok{};
    Node& node = root->second;
    node.is_folder = S_ISDIR(status.st_mode);
    if (node.is_folder) {
      node.members = std::make_unique<Tree>();
      walk_folder(path, options_, *node.members, files_, result_);
    } else {
      (is_stream ? streams_ : files_).push_back({path, path, &node});
    }
    progress_.files_found = files_.size() + streams_.size();
    return Ok{};
  }

  Result<ScanResult> run() && {
    for (auto file = files_.rbegin(); file != files_.rend(); ++file)
      add_to_pool(*file, &Scan::scan_mapped);
    for (const FileToScan& stream : streams_) add_to_pool(stream, &Scan::scan_named_stream);
    TRY(pool_.run(options_.threads));
    for (const auto& [path, node] : roots_) list_node(node, path, options_, result_);
    std::stable_sort(result_.files.begin(), result_.files.end(),
                     [](const auto& left, const auto& right) { return left.path < right.path; });
    for (auto* notes :
         {&result_.unread, &result_.unopened, &result_.other_vendors, &result_.skipped})
      std::sort(notes->begin(), notes->end());
    return std::move(result_);
  }

 private:
  void add_to_pool(const FileToScan& file,
                   Status (Scan::*scan)(const FileToScan&, ThreadBuffers&)) {
    pool_.push_file([this, &file, scan](ThreadBuffers& buffers) {
      ++progress_.files_opened;
      const WatchedFile watched(file.path);
      if (const Status scanned = (this->*scan)(file, buffers); !scanned)
        file.node->faults = {scanned.error().message};
    });
  }

  Status scan_mapped(const FileToScan& file, ThreadBuffers& buffers) {
    auto mapped = MappedFile::open(file.path, kMinMappedSize);
    if (!mapped) return Error{mapped.error().message.substr(file.path.size() + 2)};
    const auto open = std::make_shared<OpenFile>(std::move(*mapped), *file.node);
    Input input(open->file.bytes(), open);
    const Place place{.path = file.relative, .node = file.node, .is_on_disk = true};
    place.budget->add_file_size(input.held().size());
    return scan_file(context_, buffers, input, place);
  }

  Status scan_named_stream(const FileToScan& stream, ThreadBuffers& buffers) {
    if (stream.path == kStandardInput) return scan_stream(STDIN_FILENO, *stream.node, buffers);
    RegistryPull pull;
    TRY(pull.start(stream.path));
    stream.node->note(scan_stream(pull.archive(), *stream.node, buffers));
    return pull.finish();
  }

  Status scan_stream(int fd, Node& node, ThreadBuffers& buffers) {
    const Place place{.node = &node};
    Input input([&](char* into, size_t size) -> Result<size_t> {
      const ssize_t count = read(fd, into, size);
      if (count < 0) return Error{error_text(errno)};
      place.budget->add_file_size(count);
      return static_cast<size_t>(count);
    });
    if (TRY(input.hold(1)).empty()) return fail("it is empty");
    return scan_file(context_, buffers, input, place);
  }

  const ScanOptions& options_;
  ScanProgress& progress_;
  std::map<std::string, Node> roots_;
  std::vector<FileToScan> files_;
  std::vector<FileToScan> streams_;
  ScanResult result_;
  ScanThreads pool_;
  CodeFinder finder_;
  MetadataKeeper metadata_;
  ScanContext context_;
};

}  // namespace

void ScanResult::count_unopened_as_unread() {
  for (PathNote& file : std::exchange(unopened, {}))
    unread.push_back({std::move(file.path), "it was not opened: " + file.message});
  std::sort(unread.begin(), unread.end());
}

Result<ScanResult> scan_paths(const std::vector<std::string>& paths, const ScanOptions& options,
                              ModuleCollector& collector, ScanProgress& progress) {
  decode_names_as_utf8();
  Scan scan(options, collector, progress);
  for (const std::string& path : paths) TRY(scan.add_root(path));
  return std::move(scan).run();
}

}  // namespace cuwarden
