#include "gpucode/cubin_layout.h"

namespace cuwarden {
namespace {

// Real cubins have at most six, and each costs a pass over the sections.
constexpr size_t kMaxSegments = 64;
constexpr uint64_t kTableAlignment = 8;

enum Placement : uint64_t { kFollows, kTwin, kAbsolute, kSectionTable, kSegmentTable, kSections };

class LayoutWalk {
 public:
  LayoutWalk(const Cubin& cubin, CubinNumbering& numbering, DigestInput& input)
      : cubin_(cubin), numbering_(numbering), input_(input) {
    const cw_elf_header& header = cubin.header;
    tables_.push_back(
        {kSectionTable, header.section_table, header.section_count * sizeof(cw_section_header)});
    if (header.segment_count != 0) {
      tables_.push_back(
          {kSegmentTable, header.segment_table, header.segment_count * sizeof(cw_segment_header)});
    }
    if (tables_.front().offset < tables_.back().offset) std::swap(tables_.front(), tables_.back());
  }

  void run() {
    for (size_t index = 0; index < cubin_.sections.size(); ++index) place_section(index);
    place_tables_before(UINT64_MAX);
    add_unless_zero(cubin_.bytes.substr(std::min<uint64_t>(cursor_, cubin_.bytes.size())));
  }

 private:
  struct Table {
    Placement placement;
    uint64_t offset;
    uint64_t size;
  };

  void place_section(size_t index) {
    const Section& section = cubin_.sections[index];
    const bool kept = numbering_.is_kept(index);
    if (section.offset < cursor_) return place_behind(section, kept);
    place_tables_before(section.offset);
    const auto [slack, gap] = advance(section.offset, section.data.size(), section.alignment);
    if (kept) {
      input_.number(kFollows).number(slack);
      add_unless_zero(gap);
    } else {
      numbering_.require(slack == 0 && all_zero(gap));
    }
    after_strings_ = section.type == SHT_STRTAB;
    placed_.try_emplace(key_of(section), index);
  }

  // The only overlap allowed is that of a Mercury section with exactly its ordinary twin.
  void place_behind(const Section& section, bool kept) {
    const auto twin = placed_.find(key_of(section));
    if (twin == placed_.end()) {
      numbering_.require(section.data.empty());
      if (kept) input_.number(kAbsolute).number(section.offset);
    } else if (kept) {
      input_.number(kTwin).number(numbering_.section(twin->second));
    } else {
      numbering_.require(section.data.empty() || !numbering_.is_kept(twin->second));
    }
  }

  void place_tables_before(uint64_t offset) {
    for (; !tables_.empty() && tables_.back().offset < offset; tables_.pop_back()) {
      const Table& table = tables_.back();
      const auto [slack, gap] = advance(table.offset, table.size, kTableAlignment);
      input_.number(table.placement).number(slack);
      add_unless_zero(gap);
      after_strings_ = false;
    }
  }

  // Moves past a part of the file. Gives how far that lay from where its alignment would put it,
  // and the bytes before it.
  std::pair<uint64_t, Bytes> advance(uint64_t offset, uint64_t size, uint64_t alignment) {
    const auto gap =
        offset >= cursor_ ? slice(cubin_.bytes, cursor_, offset - cursor_) : std::nullopt;
    numbering_.require(gap.has_value());
    if (!gap) return {};
    const uint64_t padding = alignment > 1 ? (alignment - cursor_ % alignment) % alignment : 0;
    // Tools leave room after a string table for names that they then drop.
    const bool tight = after_strings_ || (size == 0 && gap->empty());
    cursor_ = offset + size;
    return {tight ? 0 : gap->size() - padding, *gap};
  }

  void add_unless_zero(Bytes bytes) { input_.bytes(all_zero(bytes) ? Bytes() : bytes); }

  static uint64_t key_of(const Section& section) {
    return section.offset << 32 | section.data.size();
  }

  const Cubin& cubin_;
  CubinNumbering& numbering_;
  DigestInput& input_;
  std::vector<Table> tables_;  // Those still to come, the nearest last.
  std::unordered_map<uint64_t, size_t> placed_;
  uint64_t cursor_ = sizeof(cw_elf_header);
  bool after_strings_ = false;
};

void add_segment_place(const Cubin& cubin, const cw_segment_header& segment, SegmentEdges edges,
                       CubinNumbering& numbering, DigestInput& input) {
  if (segment.offset == cubin.header.segment_table &&
      segment.file_size <= cubin.segments.size() * sizeof(cw_segment_header)) {
    input.number(kSegmentTable).number(segment.file_size);
    return;
  }
  if (segment.file_size == 0 &&
      (segment.offset == 0 || segment.offset == cubin.header.section_table)) {
    input.number(segment.offset == 0 ? kAbsolute : kSectionTable);
    return;
  }
  const uint64_t end = segment.offset + segment.file_size;
  uint64_t first = UINT64_MAX;
  uint64_t last = UINT64_MAX;
  std::optional<uint64_t> first_with_bytes;
  std::optional<uint64_t> last_without_bytes;
  for (uint64_t index = 0; index < cubin.sections.size(); ++index) {
    const Section& section = cubin.sections[index];
    const uint64_t section_end = section.offset + section.data.size();
    if (!numbering.is_kept(index) || section.type == SHT_STRTAB || section.is_symbols()) {
      // What a segment covers is loaded as it is, so nothing in it may be dropped or renumbered.
      numbering.require(section.offset >= end || section_end <= segment.offset);
    } else if ((section.flags & SHF_ALLOC) != 0) {
      if (section.offset == segment.offset) first = std::min(first, index);
      if (section_end == end) last = std::min(last, index);
      if (section.data.empty()) {
        if (section_end == end) last_without_bytes = index;
      } else if (section.offset == segment.offset && !first_with_bytes) {
        first_with_bytes = index;
      }
    }
  }
  if (edges == SegmentEdges::kStableSection) {
    first = first_with_bytes.value_or(first);
    last = last_without_bytes.value_or(last);
  }
  input.number(kSections).number(numbering.section(first)).number(numbering.section(last));
}

}  // namespace

void add_layout(const Cubin& cubin, CubinNumbering& numbering, DigestInput& input) {
  LayoutWalk(cubin, numbering, input).run();
}

void add_segments(const Cubin& cubin, SegmentEdges edges, CubinNumbering& numbering,
                  DigestInput& attributes, DigestInput& data) {
  numbering.require(cubin.segments.size() <= kMaxSegments);
  if (!numbering.is_regular()) return;
  for (const cw_segment_header& segment : cubin.segments) {
    attributes.number(segment.type).number(segment.flags).number(segment.alignment);
    data.number(segment.virtual_address).number(segment.physical_address);
    data.number(segment.memory_size - segment.file_size);
    add_segment_place(cubin, segment, edges, numbering, data);
  }
}

}  // namespace cuwarden
