#include "gpucode/fatbin.h"

#include "base/module_bytes.h"
#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  auto header = read_at<cw_fatbin_header>(input, 0);
  if (!header) return;
  if (const auto measured = leading_module(input)) {
    check(measured->size() <= input.size(), "a module ends within its bytes");
  }
  // Otherwise every change of length would stop at the first check.
  header->body_size = input.size() - sizeof *header;
  const ExactCopy fatbin(std::string(bytes_of(*header)).append(input.substr(sizeof *header)));
  const auto module = read_module(fatbin.bytes());
  if (!module || module->format != Format::kFatbin) return;
  check(has_entry_chain(fatbin.bytes()), "the search in files finds what a load can read");
  for (const Image& image : module->images) {
    check(image.identity.settings.has_value(), "an entry's settings always count");
  }
}

}  // namespace cuwarden::fuzz
