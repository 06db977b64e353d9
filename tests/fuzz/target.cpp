#include "target.h"

#include "baseline/baseline.h"
#include "gpucode/module_reader.h"

namespace cuwarden::fuzz {

void check(bool holds, std::string_view promise) {
  if (holds) return;
  (void)std::fputs(fmt::format("broken promise: {}\n", promise).c_str(), stderr);
  std::abort();
}

std::optional<Module> read_module(Bytes bytes) {
  static ModuleReader reader;
  auto module = reader.read(bytes);
  if (!module) {
    check(!module.error().message.empty(), "a refusal has a reason");
    return std::nullopt;
  }
  check(record_of(*module).images.size() == module->images.size(), "a record has every image");
  return std::move(*module);
}

}  // namespace cuwarden::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cuwarden::fuzz::run({reinterpret_cast<const char*>(data), size});
  return 0;
}
