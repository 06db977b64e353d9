#include "scan/program_outline.h"

#include "unpack/own_bytes.h"

namespace cuwarden {
namespace {

// The largest library seen has 1.4 GiB, and the largest table of exports 5 MB.
constexpr uint64_t kMaxProgramSize = 8ULL << 30;
constexpr uint64_t kEndSize = 16 << 20;
// The names of the sections come just before their table.
constexpr uint64_t kNamesSize = 1 << 20;

FileRange before(uint64_t end, uint64_t size) {
  return {end - std::min(end, size), std::min(end, size)};
}

}  // namespace

Result<ProgramOutline> ProgramOutline::of(Bytes start) {
  ProgramOutline outline;
  const uint64_t size = end_of_program(start).value_or(UINT64_MAX);
  const auto header = read_at<Elf64_Ehdr>(start, 0);
  if (size == UINT64_MAX || !header) return outline;
  if (size > kMaxProgramSize)
    return fail("it is larger than the limit of {} GiB", kMaxProgramSize >> 30);
  TRY(outline.kept_.resize(size));
  const uint64_t table_size = header->e_shnum * sizeof(Elf64_Shdr);
  outline.wanted_ = {{0, std::min(size, kEndSize)},
                     before(size, kEndSize),
                     before(std::min(size, header->e_shoff + table_size), table_size + kNamesSize)};
  FileRange dynamic{};
  const auto segments = slice(start, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr));
  for_each_record<Elf64_Phdr>(segments.value_or(Bytes()), [&](const Elf64_Phdr& segment) {
    if (segment.p_type == PT_DYNAMIC)
      dynamic = before(std::min(size, segment.p_offset + segment.p_filesz),
                       std::min(segment.p_filesz, kEndSize));
  });
  outline.wanted_.push_back(dynamic);
  return outline;
}

void ProgramOutline::add(uint64_t offset, Bytes bytes, const std::vector<FileRange>& modules) {
  if (wanted_.empty()) return;
  for (const FileRange& range : wanted_) {
    const uint64_t start = std::max(range.offset, offset);
    const uint64_t end = std::min(range.offset + range.size, offset + bytes.size());
    if (start < end) bytes.copy(kept_.data() + start, end - start, start - offset);
  }
  uint64_t cursor = 0;
  for (const FileRange& module : modules) {
    if (module.offset > cursor)
      note_gap(offset + cursor, bytes.substr(cursor, module.offset - cursor));
    cursor = std::max(cursor, module.offset + module.size);
  }
  note_gap(offset + cursor, bytes.substr(cursor));
}

void ProgramOutline::note_gap(uint64_t offset, Bytes gap) {
  if (all_zero(gap)) return;
  const size_t first = gap.find_first_not_of('\0');
  other_data_.push_back({offset + first, gap.find_last_not_of('\0') + 1 - first});
}

std::vector<EmbeddedModule> ProgramOutline::damaged_fatbins(uint64_t size) const {
  std::vector<EmbeddedModule> damaged;
  for (const FileRange& section : HostElf(bytes()).fatbin_sections()) {
    const uint64_t end = section.offset + section.size;
    for (const FileRange& data : other_data_) {
      if (data.offset >= end || data.offset + data.size <= section.offset) continue;
      damaged.push_back({.offset = std::max(data.offset, section.offset),
                         .format = Format::kFatbin,
                         .fault = "the fatbin is damaged"});
    }
    if (end > size)
      damaged.push_back(
          {.offset = size, .format = Format::kFatbin, .fault = "the file is truncated"});
  }
  return damaged;
}

}  // namespace cuwarden
