#pragma once

#include "scan/archive_reader.h"
#include "scan/code_finder.h"
#include "scan/file_kind.h"
#include "scan/metadata.h"

namespace cuwarden {

// What all threads of a scan share.
struct ScanContext {
  const ScanOptions& options;
  ScanThreads& pool;
  CodeFinder& finder;
  MetadataKeeper& metadata;
};

// Fills a node with what an archive holds, and what the archives in it hold.
class ArchiveScanner {
 public:
  ArchiveScanner(const ScanContext& context, ThreadBuffers& buffers)
      : context_(context), worker_(buffers) {}

  void scan(Result<std::unique_ptr<ArchiveReader>> reader, FileKind kind, Node& node,
            int depth = 1);

 private:
  Status scan_members(ArchiveReader& reader, Member first, Node& archive, int depth);
  Status scan_unnamed(ArchiveReader& reader, FileKind kind, Node& archive);
  Status scan_file(ArchiveReader& reader, const Member& member, Node& node, int depth);
  Status search_file(ArchiveReader& reader, const Member& member, Bytes head, Node& node);

  const ScanContext& context_;
  ThreadBuffers& worker_;
};

}  // namespace cuwarden
