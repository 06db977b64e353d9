#include "gpucode/cubin_attributes.h"

namespace cuwarden {
namespace {

using namespace std::string_view_literals;

enum class Holds : uint8_t { kUnknown, kNoIndex, kSymbolFirst, kOnlySymbols };

// By id. `cuobjdump -elf` prints their names.
constexpr auto kAttributeContents = [] {
  std::array<Holds, 256> contents{};
  // Launch bounds, parameters, counts, feature marks and offsets of instructions.
  for (const int id : {0x04, 0x05, 0x10, 0x17, 0x18, 0x19, 0x1B, 0x1C, 0x1D, 0x1E, 0x25, 0x27, 0x28,
                       0x29, 0x2A, 0x2B, 0x2D, 0x2E, 0x30, 0x31, 0x34, 0x35, 0x36, 0x37, 0x38, 0x39,
                       0x3D, 0x3E, 0x3F, 0x41, 0x42, 0x44, 0x45, 0x46, 0x47, 0x4A, 0x4C, 0x4F, 0x50,
                       0x51, 0x52, 0x53, 0x54, 0x55, 0x57, 0x59, 0x5A, 0x5B, 0x5F}) {
    contents.at(id) = Holds::kNoIndex;
  }
  // The parameter bank, frame and stack sizes, cache requests and the register count.
  for (const int id : {0x0A, 0x11, 0x12, 0x23, 0x26, 0x2F, 0x3B}) {
    contents.at(id) = Holds::kSymbolFirst;
  }
  // External functions, and fallbacks for system calls.
  for (const int id : {0x0F, 0x5D}) contents.at(id) = Holds::kOnlySymbols;
  return contents;
}();

// Mercury code carries scrambled options for the driver's finaliser, and -lineinfo changes them.
// These two are what CUDA 13.0 writes by default, without and with it. Any other value counts.
constexpr uint8_t kFinaliserOptions = 0x5A;
constexpr Bytes kDefaultOptions =
    "\x8a\x9d\x22\xa4\xb1\x9d\x14\x6d\x00\xb4\x2a\xf3\xf7\x58\x03\x8e\x0c\x07\x0a\x1b\xe2\xde"
    "\x8a\xd7\x52\x63\x87\x0c\xd7\x2b\x07\x00\xcd\x2b\x8a\x12\x4e\x4c\x16\x24\xba\x19\xf5\xf0"
    "\x27\x94\x6a\x02\x1a\x00\x00\x00"sv;
constexpr Bytes kDefaultOptionsWithLineInfo =
    "\x8a\x9d\x1a\x9c\x82\x48\x31\x10\x96\xc3\x06\x0b\x0f\x3e\x76\x74\x2e\x1f\x73\x52\xfa\xdc"
    "\x7e\xfe\x27\x93\x80\xd5\x0e\x28\x4e\x00\x0d\x0a\x6e\x85\x22\x99\x4a\x54\x3c\xf3\x7b\x3c"
    "\xef\xa7\x38\xa4\x71\x7b\x7b\x4d\x9f\xbd\xfe\xfe\xb9\x91\x8e\x53\xd1\xda\x8f\x00"sv;

}  // namespace

bool add_attributes(const Section& section, CubinNumbering& numbering, DigestInput& input) {
  const uint64_t symbols = numbering.symbols_of(section);
  bool all_known = true;
  std::string rewritten;
  rewritten.reserve(section.data.size());
  Bytes records = section.data;
  while (auto attribute = take_attribute(records)) {
    if (attribute->id == kFinaliserOptions && attribute->payload == kDefaultOptionsWithLineInfo) {
      attribute->payload = kDefaultOptions;
      attribute->value = kDefaultOptions.size();
    }
    rewritten.append(bytes_of(attribute->format)).append(bytes_of(attribute->id));
    rewritten.append(bytes_of(attribute->value));

    const Holds holds = kAttributeContents.at(attribute->id);
    const bool has_symbols = holds == Holds::kSymbolFirst || holds == Holds::kOnlySymbols;
    all_known = all_known && holds != Holds::kUnknown;
    numbering.require(!has_symbols || attribute->format == Attribute::kSizedFormat);
    Bytes payload = attribute->payload;
    for (bool more = has_symbols; more && payload.size() >= 4;
         more = holds == Holds::kOnlySymbols) {
      const uint32_t index = read_at<uint32_t>(payload, 0).value_or(0);
      rewritten.append(bytes_of(static_cast<uint32_t>(numbering.symbol(symbols, index))));
      payload.remove_prefix(4);
    }
    rewritten.append(payload);
  }
  numbering.require(records.empty());
  input.bytes(rewritten);
  return all_known;
}

}  // namespace cuwarden
