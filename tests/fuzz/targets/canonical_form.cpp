// Whatever shape a cubin has, padding must not change its code digest, and a change to what a GPU
// would get must.

#include "gpucode/cubin.h"
#include "gpucode/cubin_image.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

bool has_code(Bytes cubin, const Digest& code) {
  const auto image = read_cubin_image(cubin);
  return image && image->identity.code == code;
}

}  // namespace

void run(Bytes input) {
  const auto image = read_cubin_image(input);
  if (!image || !image->canonical) return;
  const Digest& code = image->identity.code;
  const auto cubin = parse_cubin(input);
  std::string changed(input);
  if (cubin->extent == input.size()) {
    check(has_code(changed + std::string(7, '\0'), code), "padding does not count");
  }

  std::vector<const Section*> loaded;
  for (const Section& section : cubin->sections) {
    if ((section.is_code() || section.is_data()) && !section.data.empty()) {
      loaded.push_back(&section);
    }
  }
  if (loaded.empty()) return;
  const uint64_t choice = abbreviate(code);
  const Section& section = *loaded[choice % loaded.size()];
  changed[section.offset + (choice >> 32) % section.data.size()] ^= 1;
  check(!has_code(changed, code), "each byte of code and data counts");
}

}  // namespace cuwarden::fuzz
