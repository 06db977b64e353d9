#include "base/module_bytes.h"

namespace cuwarden {
namespace {

cw_u64 readable_within(const void* context, const char* start, cw_u64 wanted) {
  const Bytes bytes = *static_cast<const Bytes*>(context);
  const uint64_t offset = start - bytes.data();
  return offset >= bytes.size() ? 0 : std::min<uint64_t>(wanted, bytes.size() - offset);
}

}  // namespace

cw_content content_of(Bytes bytes) {
  return cw_classify(read_at<uint32_t>(bytes, 0).value_or(0));
}

Result<Bytes> leading_module(Bytes bytes) {
  const cw_extent extent = cw_measure(bytes.data(), readable_within, &bytes);
  if (extent.fault == CW_FAULT_TRUNCATED && content_of(bytes) == CW_TEXT) return bytes;
  if (extent.fault != CW_FAULT_NONE) return Error{fault_text(extent.fault)};
  if (extent.size > bytes.size()) return Error{fault_text(CW_FAULT_TRUNCATED)};
  return bytes.substr(0, extent.size);
}

std::string fault_text(cw_fault fault) {
  switch (fault) {
    case CW_FAULT_NONE:
      break;
    case CW_FAULT_NULL:
      return "the pointer is null";
    case CW_FAULT_UNMAPPED:
      return "the pointer leads to memory that cannot be read";
    case CW_FAULT_TRUNCATED:
      return "it is truncated";
    case CW_FAULT_OVERSIZED:
      return fmt::format("it claims to be larger than the limit of {} MiB",
                         CW_MAX_MODULE_SIZE >> 20);
    case CW_FAULT_BAD_HEADER:
      return "its header is not that of a fatbin or a cubin";
    case CW_FAULT_BAD_WRAPPER:
      return "its wrapper is malformed";
    case CW_FAULT_NO_END:
      return "it is Tile IR, which cuwarden cannot read";
    case CW_FAULT_NO_FILE:
      return "the file cannot be opened";
    case CW_FAULT_NOT_REGULAR:
      return "it is not a regular file";
  }
  return "it cannot be read";
}

}  // namespace cuwarden
