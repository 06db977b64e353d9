#include "gpucode/fatbin.h"

#include "base/module_extent.h"
#include "base/text.h"
#include "gpucode/bounds.h"
#include "gpucode/digest_input.h"
#include "gpucode/module.h"

namespace cuwarden {
namespace {

struct Range {
  uint32_t offset;
  uint32_t size;
};

struct EntryHeader {
  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t payload_size;
  uint32_t compressed_size;
  uint32_t options_range_offset;
  uint32_t code_version;
  uint32_t arch;
  Range source_name;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_size;
};
static_assert(sizeof(EntryHeader) == 64);

constexpr uint16_t kPtxEntry = 1;
constexpr uint16_t kCubinEntry = 2;
constexpr uint16_t kNvvmEntry = 8;

constexpr uint64_t kDebugFlag = 0x2;
constexpr uint64_t kLz4Flag = 0x2000;
constexpr uint64_t kZstdFlag = 0x8000;
constexpr uint64_t kScrambledFlag = 0x10000;
constexpr uint64_t kSuffixAFlag = 0x100000;
constexpr uint64_t kSuffixFFlag = 0x200000;

struct RawEntry {
  EntryHeader header;
  Bytes header_bytes;
  Bytes payload;
};

Result<std::vector<RawEntry>> walk_entries(Bytes fatbin) {
  const auto header = read_at<cw_fatbin_header>(fatbin, 0);
  if (!header || cw_is_fatbin_header(&*header) == 0 || cw_fatbin_end(&*header) != fatbin.size()) {
    return fail("its fatbin header is malformed");
  }
  std::vector<RawEntry> entries;
  for (Bytes rest = fatbin.substr(sizeof *header); !rest.empty();) {
    const auto entry = read_at<EntryHeader>(rest, 0);
    const auto payload = entry && entry->header_size >= sizeof(EntryHeader)
                             ? slice(rest, entry->header_size, entry->payload_size)
                             : std::nullopt;
    if (!payload) return fail("entry {} does not fit in the fatbin", entries.size() + 1);
    if (entries.size() == kMaxImagesPerModule) {
      return fail("it has more than the limit of {} images", kMaxImagesPerModule);
    }
    entries.push_back({*entry, rest.substr(0, entry->header_size), *payload});
    rest.remove_prefix(entry->header_size + entry->payload_size);
  }
  return entries;
}

std::string kind_name(uint16_t kind) {
  if (kind == kPtxEntry) return std::string(kPtxKind);
  if (kind == kCubinEntry) return std::string(kCubinKind);
  return kind == kNvvmEntry ? "nvvm" : fmt::format("kind_{}", kind);
}

std::string arch_name(const EntryHeader& header) {
  const char* suffix = (header.flags & kSuffixAFlag) != 0   ? "a"
                       : (header.flags & kSuffixFFlag) != 0 ? "f"
                                                            : "";
  return fmt::format("sm_{}{}", header.arch, suffix);
}

// These make the driver's compiler talk, or add line tables. They do not change its code.
std::string without_inert_options(Bytes options) {
  std::vector<std::string_view> words = split(options, " ");
  std::erase_if(words, [](std::string_view word) {
    return word == "-v" || word == "--verbose" || word == "-lineinfo" ||
           word == "--generate-line-info";
  });
  return join(words, " ");
}

// The part of an entry's header after the fixed fields, from which known pieces can be taken out.
class HeaderTail {
 public:
  explicit HeaderTail(Bytes header) : header_(header), left_(header) {
    std::fill_n(left_.begin(), sizeof(EntryHeader), '\0');
  }

  std::optional<Bytes> take(Range range) {
    if (range.size == 0) return Bytes();
    const auto piece = slice(header_, range.offset, range.size);
    if (!piece || range.offset < sizeof(EntryHeader)) return std::nullopt;
    std::fill_n(left_.begin() + range.offset, range.size, '\0');
    return piece;
  }

  bool is_explained() const { return all_zero(left_); }

 private:
  Bytes header_;
  std::string left_;
};

// The options, if the header holds nothing else but the source name and zeros.
std::optional<Bytes> explain_header(const RawEntry& entry) {
  HeaderTail tail(entry.header_bytes);
  std::optional<Bytes> options = Bytes();
  if (const uint32_t at = entry.header.options_range_offset; at != 0) {
    const auto range = read_at<Range>(tail.take({at, sizeof(Range)}).value_or(Bytes()), 0);
    if (!range) return std::nullopt;
    // Read as a C string, options without their NUL would run on into what does not count.
    const auto after = read_at<char>(entry.header_bytes, uint64_t{range->offset} + range->size);
    if (entry.header.kind == kPtxEntry && range->offset != 0 && after != '\0') return std::nullopt;
    options = tail.take(*range);
  }
  const auto name = tail.take(entry.header.source_name);
  if (!name || name->find('\0') != Bytes::npos || !tail.is_explained()) return std::nullopt;
  return options;
}

Digest settings_digest(const RawEntry& raw, const FatbinEntry& entry) {
  const EntryHeader& header = raw.header;
  const auto options = explain_header(raw);
  const Bytes padding = raw.payload.substr(entry.stored.size());
  const bool unpacked = entry.compression != Compression::kNone;
  const bool plain = header.compressed_size == 0 && header.unpacked_size == 0 &&
                     (header.flags & (kLz4Flag | kZstdFlag)) == 0;
  DigestInput input;
  if (!options || !all_zero(padding) || !(unpacked || plain)) {
    return input.bytes("stored entry").bytes(raw.header_bytes).bytes(padding).finish();
  }
  input.bytes("entry").number(header.kind).number(header.version).number(header.code_version);
  input.number(header.arch).number(header.flags & ~(kDebugFlag | kLz4Flag | kZstdFlag));
  input.number(header.reserved);
  if (header.kind == kPtxEntry) return input.bytes(without_inert_options(*options)).finish();
  return input.bytes(*options).finish();
}

Result<FatbinEntry> interpret(const RawEntry& raw) {
  const EntryHeader& header = raw.header;
  FatbinEntry entry;
  entry.kind = kind_name(header.kind);
  entry.arch = arch_name(header);
  entry.stored = raw.payload;

  const uint64_t packing = header.flags & (kLz4Flag | kZstdFlag | kScrambledFlag);
  const bool compressed = packing == kLz4Flag || packing == kZstdFlag;
  if (compressed) {
    const auto stored = slice(raw.payload, 0, header.compressed_size);
    if (!stored) return fail("its compressed size is larger than its payload");
    entry.compression = packing == kLz4Flag ? Compression::kLz4 : Compression::kZstd;
    entry.stored = *stored;
    entry.unpacked_size = header.unpacked_size;
  }
  if (compressed || (packing == 0 && header.compressed_size == 0)) {
    if (header.kind == kCubinEntry) entry.format = Format::kCubin;
    if (header.kind == kPtxEntry) entry.format = Format::kPtx;
  }
  entry.settings = settings_digest(raw, entry);
  return entry;
}

}  // namespace

bool has_entry_chain(Bytes fatbin) {
  return static_cast<bool>(walk_entries(fatbin));
}

Result<std::vector<FatbinEntry>> read_fatbin_entries(Bytes fatbin) {
  const std::vector<RawEntry> raw_entries = TRY(walk_entries(fatbin));
  std::vector<FatbinEntry> entries;
  entries.reserve(raw_entries.size());
  for (const RawEntry& raw : raw_entries) {
    entries.push_back(TRY(interpret(raw).about(fmt::format("entry {}", entries.size() + 1))));
  }
  return entries;
}

Status check_unpacked_size(const std::vector<FatbinEntry>& entries) {
  uint64_t unpacked = 0;
  for (const FatbinEntry& entry : entries) {
    unpacked += std::min(entry.unpacked_size, kMaxUnpackedModuleSize + 1);
  }
  if (unpacked > kMaxUnpackedModuleSize) {
    return fail("it unpacks to more than the limit of {} MiB", kMaxUnpackedModuleSize >> 20);
  }
  return Ok{};
}

}  // namespace cuwarden
