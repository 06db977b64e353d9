#include "gpucode/triton_marks.h"

#include <algorithm>

#include "base/module_bytes.h"
#include "gpucode/cubin.h"

namespace cuwarden {
namespace {

constexpr uint8_t kRequiredThreads = 0x10;
constexpr uint8_t kParameter = 0x17;
constexpr uint8_t kGlobalSpace = 4;
constexpr size_t kMaxTextSize = 1024;

struct Parameter {
  uint32_t index;
  uint16_t ordinal;
  uint16_t offset;
  uint8_t alignment;
  uint8_t space;  // In its low four bits.
  uint16_t size;
};

bool has_triton_signature(Bytes attributes) {
  bool has_fixed_size = false;
  std::optional<Parameter> last;
  while (const auto attribute = take_attribute(attributes)) {
    has_fixed_size = has_fixed_size || attribute->id == kRequiredThreads;
    const auto parameter =
        attribute->id == kParameter ? read_at<Parameter>(attribute->payload, 0) : std::nullopt;
    if (parameter && (!last || parameter->ordinal > last->ordinal)) last = parameter;
  }
  return has_fixed_size && last && (last->space & 15) == kGlobalSpace;
}

size_t count_kernels(const Cubin& cubin) {
  size_t count = 0;
  for (const Section& section : cubin.sections) {
    if (section.type != SHT_SYMTAB) continue;
    for_each_record<Elf64_Sym>(section.data, [&](const Elf64_Sym& symbol) {
      if ((symbol.st_other & kEntryPointMark) != 0) ++count;
    });
  }
  return count;
}

// In DWARF 2 and 3, the folders follow the lengths of the opcodes.
std::string first_folder(Bytes line_table) {
  constexpr size_t kOpcodeBase = 14;
  const size_t start = kOpcodeBase + read_at<uint8_t>(line_table, kOpcodeBase).value_or(0);
  return std::string(string_at(line_table, start).value_or("").substr(0, kMaxTextSize));
}

}  // namespace

std::optional<TritonMarks> triton_marks(Bytes module) {
  if (content_of(module) != CW_ELF) return std::nullopt;
  const auto cubin = parse_cubin(module);
  if (!cubin || !check_overlap(*cubin) || count_kernels(*cubin) != 1) return std::nullopt;
  TritonMarks marks;
  // The older ABI keeps the toolkit's release where ELF has its own version.
  if (const uint32_t release = cubin->header.version; cubin->abi_version() < 8)
    marks.assembler = fmt::format("{}.{}", release / 10, release % 10);
  bool has_signature = false;
  for (const Section& section : cubin->sections) {
    if (section.type == kInfoSection && has_triton_signature(section.data)) has_signature = true;
    if (section.title == ".note.nv.tkinfo") marks.assembler = assembler_version(section.data);
    if (section.title == ".debug_line") marks.source_folder = first_folder(section.data);
  }
  return has_signature ? std::optional(std::move(marks)) : std::nullopt;
}

std::string assembler_version(Bytes program) {
  constexpr std::string_view kBanner = "Cuda compilation tools, release ";
  constexpr size_t kLongestBanner = 64;
  for (size_t at = 0; (at = search(program, kBanner, at)) != Bytes::npos; ++at) {
    const Bytes line = up_to_nul(program.substr(at, kLongestBanner));
    if (const size_t mark = line.find(", V"); mark != Bytes::npos) {
      const Bytes version = line.substr(mark + 3);
      return std::string(version.substr(0, version.find_first_not_of("0123456789.")));
    }
  }
  return "";
}

}  // namespace cuwarden
