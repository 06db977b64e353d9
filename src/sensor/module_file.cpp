#include "sensor/module_file.h"

#include <unistd.h>

#include "base/file.h"
#include "base/module_bytes.h"

namespace cuwarden {

Result<Bytes> append_module_file(Buffer& buffer, int fd, uint64_t size) {
  if (size > CW_MAX_MODULE_SIZE) return Error{fault_text(CW_FAULT_OVERSIZED)};
  const size_t start = buffer.size();
  TRY(buffer.resize(start + size));
  for (uint64_t done = 0; done < size;) {
    const ssize_t count =
        pread(fd, buffer.data() + start + done, size - done, static_cast<off_t>(done));
    if (count < 0) return system_error("the file cannot be read");
    if (count == 0) return Error{fault_text(CW_FAULT_TRUNCATED)};
    done += count;
  }
  return leading_module(buffer.bytes().substr(start));
}

}  // namespace cuwarden
