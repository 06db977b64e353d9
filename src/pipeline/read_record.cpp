#include "pipeline/read_record.h"

#include "gpucode/mining/traits.h"
#include "gpucode/module_reader.h"

namespace cuwarden {

Result<ModuleRecord> read_record(Bytes bytes, Traits traits) {
  try {
    ModuleRecord record = record_of(TRY(ModuleReader().read(bytes)));
    record.triton = triton_marks(bytes);
    if (traits == Traits::kFind) record.traits = TRY(mining_traits(bytes));
    return record;
  } catch (const std::bad_alloc&) {
    return fail("there is not enough memory to read it");
  }
}

}  // namespace cuwarden
