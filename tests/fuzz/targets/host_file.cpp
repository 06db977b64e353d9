#include "gpucode/embedded.h"
#include "platform/host_elf.h"
#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  static Unpacker unpacker;
  for (const DynamicSymbol& symbol : HostElf(input).dynamic_symbols()) {
    check(symbol.name.find('\0') == Bytes::npos, "a name ends at its NUL");
  }
  uint64_t end = 0;
  for (const EmbeddedModule& module : find_modules(input)) {
    const auto bytes = module.unpack(unpacker);
    if (!module.fault.empty()) continue;
    check(module.offset >= end, "modules do not overlap");
    check(slice(input, module.offset, module.stored.size()) == module.stored,
          "a module lies where it is said to");
    end = module.offset + module.stored.size();
    if (bytes) read_module(ExactCopy(*bytes).bytes());
  }
}

}  // namespace cuwarden::fuzz
