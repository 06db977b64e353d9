#include "gpucode/cubin.h"

#include "base/module_bytes.h"
#include "gpucode/bounds.h"

namespace cuwarden {
namespace {

constexpr uint32_t kAbi7SuffixAFlag = 0x800;
constexpr uint32_t kAbi8SuffixAFlag = 0x8;
constexpr uint8_t kSuffixAAttribute = 9;

bool has_suffix_attribute(const Cubin& cubin) {
  for (const Section& section : cubin.sections) {
    if (section.type != kCompatSection) continue;
    Bytes records = section.data;
    while (const auto attribute = take_attribute(records)) {
      if (attribute->id == kSuffixAAttribute) return attribute->value == 1;
    }
    break;
  }
  return false;
}

}  // namespace

std::optional<std::string_view> string_at(Bytes table, uint64_t offset) {
  if (offset >= table.size()) return std::nullopt;
  const size_t size = table.substr(offset, kMaxNameSize + 1).find('\0');
  if (size == Bytes::npos) return std::nullopt;
  return table.substr(offset, size);
}

std::optional<Attribute> take_attribute(Bytes& records) {
  const auto word = read_at<uint32_t>(records, 0);
  if (!word) return std::nullopt;
  Attribute attribute{static_cast<uint8_t>(*word),
                      static_cast<uint8_t>(*word >> 8),
                      static_cast<uint16_t>(*word >> 16),
                      {}};
  const auto payload =
      slice(records, 4, attribute.format == Attribute::kSizedFormat ? attribute.value : 0);
  if (!payload) return std::nullopt;
  attribute.payload = *payload;
  records.remove_prefix(4 + payload->size());
  return attribute;
}

Result<Cubin> parse_cubin(Bytes bytes) {
  if (content_of(bytes) != CW_ELF) return fail("it is not a cubin");
  Cubin cubin;
  cubin.bytes = bytes;
  // Measuring checks the header, and that both tables and all they describe lie within the bytes.
  cubin.extent = TRY(leading_module(bytes)).size();
  cubin.header = read_at<cw_elf_header>(bytes, 0).value_or(cw_elf_header{});
  const cw_elf_header& header = cubin.header;
  const auto part = [&](uint64_t offset, uint64_t size) {
    return slice(bytes, offset, size).value_or(Bytes());
  };

  cubin.sections.reserve(header.section_count);
  for_each_record<cw_section_header>(
      part(header.section_table, header.section_count * sizeof(cw_section_header)),
      [&](const cw_section_header& section) {
        cubin.sections.push_back(
            {section, {}, part(section.offset, cw_section_file_size(&section))});
      });
  for_each_record<cw_segment_header>(
      part(header.segment_table, header.segment_count * sizeof(cw_segment_header)),
      [&](const cw_segment_header& segment) { cubin.segments.push_back(segment); });

  if (header.names_section >= cubin.sections.size() ||
      cubin.sections[header.names_section].type != SHT_STRTAB) {
    return fail("it has no table of section names");
  }
  const Bytes names = cubin.sections[header.names_section].data;
  for (Section& section : cubin.sections) {
    const auto title = string_at(names, section.name);
    if (!title) return fail("a section's name lies outside the table of names, or is too long");
    section.title = *title;
  }
  return cubin;
}

Status check_overlap(const Cubin& cubin) {
  uint64_t covered = 0;
  for (const Section& section : cubin.sections) covered += section.data.size();
  if (covered > 4 * cubin.bytes.size()) return fail("its sections overlap many times over");
  return Ok{};
}

std::string cubin_arch(const Cubin& cubin) {
  const uint32_t flags = cubin.header.flags;
  if (cubin.abi_version() < 8) {
    return fmt::format("sm_{}{}", cubin.sm(), (flags & kAbi7SuffixAFlag) != 0 ? "a" : "");
  }
  // A cubin for sm_100f is the same as one for sm_100. Only its fatbin entry has the suffix.
  const bool suffix = (flags & kAbi8SuffixAFlag) != 0 || has_suffix_attribute(cubin);
  return fmt::format("sm_{}{}", cubin.sm(), suffix ? "a" : "");
}

}  // namespace cuwarden
