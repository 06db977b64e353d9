#include "gpucode/other_vendors.h"

#include <fmt/core.h>

#include "platform/host_elf.h"

namespace cuwarden {
namespace {

constexpr std::string_view kAmd = "AMD GPUs";
constexpr std::string_view kIntel = "Intel GPUs";
constexpr std::string_view kSpirV = "GPUs in SPIR-V";
constexpr std::string_view kApple = "Apple GPUs";
constexpr uint16_t kIntelGraphicsMachine = 205;

}  // namespace

std::string_view vendor_of_elf(Bytes bytes) {
  const auto header = read_at<Elf64_Ehdr>(bytes, 0);
  if (!header || header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ehsize != sizeof *header)
    return {};
  if (header->e_machine == EM_AMDGPU) return kAmd;
  return header->e_machine == kIntelGraphicsMachine ? kIntel : "";
}

std::string_view vendor_of_file(Bytes file) {
  // CCOB starts a compressed bundle of HIP code, and is followed by a small version number.
  if (file.starts_with("CCOB") && read_at<uint16_t>(file, 4).value_or(UINT16_MAX) < ' ')
    return kAmd;
  if (file.starts_with("\x03\x02\x23\x07")) return kSpirV;
  if (file.starts_with("MTLB\x01")) return kApple;
  const HostElf elf(file);
  if (elf.has_section(".hip_fatbin")) return kAmd;
  if (elf.has_section("__CLANG_OFFLOAD_BUNDLE__sycl-spir64_gen")) return kIntel;
  return elf.has_section("__CLANG_OFFLOAD_BUNDLE__sycl-spir64") ? kSpirV : "";
}

std::string not_checked_remark(std::string_view vendor) {
  return fmt::format("it holds code for {}, which cuwarden does not check", vendor);
}

}  // namespace cuwarden
