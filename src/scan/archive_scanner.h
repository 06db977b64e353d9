#pragma once

#include "scan/archive_reader.h"
#include "scan/code_finder.h"

namespace cuwarden {

// Whether an archive that is met on the way is one to look into. Checkpoints, data sets and manual
// pages are archives too, and unpacking those would cost much and find nothing.
bool is_archive_to_open(std::string_view path, Bytes head);

// Fills a node with what an archive holds, and what the archives in it hold.
class ArchiveScanner {
 public:
  ArchiveScanner(const ScanOptions& options, WorkPool& pool, CodeFinder& finder, Worker& worker)
      : options_(options), pool_(pool), finder_(finder), worker_(worker) {}

  void scan(Result<std::unique_ptr<ArchiveReader>> reader, Node& node, int depth = 1);

 private:
  Status scan_members(ArchiveReader& reader, Node& archive, int depth);
  Status scan_file(ArchiveReader& reader, const Member& member, Node& node, int depth);
  Status search_file(ArchiveReader& reader, const Member& member, Bytes head, Node& node);

  const ScanOptions& options_;
  WorkPool& pool_;
  CodeFinder& finder_;
  Worker& worker_;
};

}  // namespace cuwarden
