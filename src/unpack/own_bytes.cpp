#include "unpack/own_bytes.h"

#include <elf.h>

namespace cuwarden {
namespace {

// The header of a .deb file has four lines.
constexpr size_t kMaxPayloadLines = 8;
constexpr size_t kMaxScriptSize = 16 << 20;
constexpr size_t kMaxSizeWithoutNul = 4096;

template <class Header, class Segment, class Section>
std::optional<uint64_t> end_of_elf(Bytes bytes) {
  const auto header = read_at<Header>(bytes, 0);
  if (!header || header->e_ehsize != sizeof(Header) || header->e_machine == EM_CUDA)
    return std::nullopt;
  // With 65,280 sections or more, their number is kept elsewhere. No installer has that many.
  if (header->e_shnum == 0 && header->e_shoff != 0) return UINT64_MAX;
  uint64_t end = sizeof(Header);
  const auto cover = [&](uint64_t offset, uint64_t size) {
    if (size != 0) end = std::max(end, offset + std::min(size, UINT64_MAX - offset));
    return slice(bytes, offset, size).value_or(Bytes());
  };
  for_each_record<Segment>(
      cover(header->e_phoff, header->e_phnum * sizeof(Segment)),
      [&](const Segment& segment) { cover(segment.p_offset, segment.p_filesz); });
  for_each_record<Section>(cover(header->e_shoff, header->e_shnum * sizeof(Section)),
                           [&](const Section& section) {
                             if (section.sh_type != SHT_NOBITS)
                               cover(section.sh_offset, section.sh_size);
                           });
  return end;
}

bool is_control(char c) {
  return c >= 0 && c < ' ' && c != '\t' && c != '\n' && c != '\r' && c != '\f' && c != '\x1B';
}

// Scripts can have other control characters, but a shell refuses a NUL.
size_t first_binary_byte(Bytes bytes) {
  const size_t nul = bytes.substr(0, kMaxScriptSize).find('\0');
  if (nul != Bytes::npos || !bytes.starts_with("#!")) return nul;
  const Bytes last = bytes.substr(bytes.size() - std::min(bytes.size(), kMaxSizeWithoutNul));
  const auto* control = std::find_if(last.begin(), last.end(), is_control);
  return control != last.end() ? control - bytes.begin() : Bytes::npos;
}

}  // namespace

std::optional<uint64_t> end_of_program(Bytes bytes) {
  if (bytes.starts_with(ELFMAG "\2\1"))
    return end_of_elf<Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr>(bytes);
  if (bytes.starts_with(ELFMAG "\1\1"))
    return end_of_elf<Elf32_Ehdr, Elf32_Phdr, Elf32_Shdr>(bytes);
  return std::nullopt;
}

std::vector<size_t> possible_payload_starts(Bytes bytes) {
  std::vector<size_t> starts;
  const size_t binary = first_binary_byte(bytes);
  if (binary == Bytes::npos) return starts;
  // This spares binary files, of which a compiled Python file is the commonest, a try of each line.
  const Bytes first_line = bytes.substr(0, std::min(bytes.substr(0, binary).find('\n'), binary));
  if (std::any_of(first_line.begin(), first_line.end(),
                  [](char c) { return c < 0 || is_control(c); }) &&
      !bytes.starts_with("#")) {
    return starts;
  }
  for (size_t end = binary; starts.size() < kMaxPayloadLines;) {
    end = bytes.substr(0, end).rfind('\n');
    if (end == Bytes::npos) break;
    starts.insert(starts.begin(), end + 1);
  }
  return starts;
}

}  // namespace cuwarden
