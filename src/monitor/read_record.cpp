#include "monitor/read_record.h"

#include "gpucode/module_reader.h"

namespace cuwarden {

Result<ModuleRecord> read_record(Bytes bytes) {
  try {
    return record_of(TRY(ModuleReader().read(bytes)));
  } catch (const std::bad_alloc&) {
    return fail("there is not enough memory to read it");
  }
}

}  // namespace cuwarden
