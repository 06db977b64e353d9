#include "gpucode/cubin.h"

#include "gpucode/demangle.h"
#include "gpucode/triton_marks.h"
#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  const auto cubin = parse_cubin(input);
  if (!cubin) return;
  for (const Section& section : cubin->sections) {
    check(section.data.size() == cw_section_file_size(&section), "a section is read whole");
    check(section.data.empty() || section.offset + section.data.size() <= cubin->extent,
          "a section lies within what a sensor would copy");
  }
  if (const auto marks = triton_marks(input))
    check(marks->source_folder.size() < input.size(), "Triton's marks come from the cubin");
  const auto module = read_module(input);
  if (!module || module->images.front().kernels.empty()) return;
  demangle(module->images.front().kernels.front().name);
}

}  // namespace cuwarden::fuzz
