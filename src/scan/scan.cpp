#include "scan/scan.h"

#include <unistd.h>

#include "platform/mapped_file.h"
#include "scan/archive_scanner.h"
#include "scan/folder_walk.h"
#include "scan/generator_files.h"
#include "scan/listing.h"
#include "scan/metadata.h"
#include "scan/package_hashes.h"
#include "scan/registry.h"

namespace cuwarden {
namespace {

constexpr std::string_view kStandardInput = "-";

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
      files_.push_back({path, path, &node, true});
    }
    progress_.files_found = files_.size();
    return Ok{};
  }

  Result<ScanResult> run() && {
    TRY(pool_.run(options_.threads, files_.size(), [this](size_t index, ThreadBuffers& buffers) {
      ++progress_.files_opened;
      const Status scanned = scan_file(files_[index], buffers);
      if (!scanned) files_[index].node->faults = {scanned.error().message};
    }));
    for (const auto& [path, node] : roots_) list_node(node, path, options_, result_);
    std::stable_sort(result_.files.begin(), result_.files.end(),
                     [](const auto& left, const auto& right) { return left.path < right.path; });
    std::sort(result_.unread.begin(), result_.unread.end());
    std::sort(result_.skipped.begin(), result_.skipped.end());
    return std::move(result_);
  }

 private:
  Status scan_file(const FileToScan& file, ThreadBuffers& buffers) {
    Node& node = *file.node;
    if (file.was_named && file.path == kStandardInput) {
      scan_stream(STDIN_FILENO, node, buffers);
      return Ok{};
    }
    if (file.was_named && is_registry_reference(file.path)) {
      RegistryPull pull;
      TRY(pull.start(file.path));
      scan_stream(pull.archive(), node, buffers);
      return pull.finish();
    }
    auto mapped = MappedFile::open(file.path);
    if (!mapped) return Error{mapped.error().message.substr(file.path.size() + 2)};
    const auto open = std::make_shared<OpenFile>(std::move(*mapped), node);
    const Bytes bytes = open->file.bytes();
    const FileKind kind = kind_of_file(file.relative, bytes, file.was_named);
    if (kind == FileKind::kPlain) {
      metadata_.offer(file.relative, bytes, node);
      finder_.search(bytes, open, node);
      note_generator(options_, file.relative, bytes, node);
      if (options_.checks_package_records) hash_file(pool_, file.relative, bytes, open, node);
    } else if (kind != FileKind::kUnsupported) {
      ArchiveScanner(context_, buffers)
          .scan(ArchiveReader::from_memory(bytes, nullptr), kind, node);
    } else if (file.was_named) {
      return Error{std::string(kUnsupportedAdvice)};
    } else {
      node.is_unsupported = true;
    }
    return Ok{};
  }

  void scan_stream(int fd, Node& node, ThreadBuffers& buffers) {
    const auto source = [fd](char* into, size_t size) -> Result<size_t> {
      const ssize_t count = read(fd, into, size);
      if (count < 0) return Error{error_text(errno)};
      return static_cast<size_t>(count);
    };
    ArchiveScanner(context_, buffers)
        .scan(ArchiveReader::from_stream(source, nullptr), FileKind::kPlain, node);
    if (node.members->empty() && node.faults.empty()) node.faults.emplace_back("it is empty");
  }

  const ScanOptions& options_;
  ScanProgress& progress_;
  std::map<std::string, Node> roots_;
  std::vector<FileToScan> files_;
  ScanResult result_;
  ScanThreads pool_;
  CodeFinder finder_;
  MetadataKeeper metadata_;
  ScanContext context_;
};

}  // namespace

Result<ScanResult> scan_paths(const std::vector<std::string>& paths, const ScanOptions& options,
                              ModuleCollector& collector, ScanProgress& progress) {
  decode_names_as_utf8();
  Scan scan(options, collector, progress);
  for (const std::string& path : paths) TRY(scan.add_root(path));
  return std::move(scan).run();
}

}  // namespace cuwarden
