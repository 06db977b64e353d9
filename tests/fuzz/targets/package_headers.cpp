#include "target.h"
#include "unpack/closed_formats.h"
#include "unpack/own_bytes.h"
#include "unpack/rpm_header.h"
#include "unpack/sif.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  if (const auto image = read_sif(input)) {
    check(image->size <= input.size(), "a SIF image ends within its file");
    for (const SifObject& object : image->objects) {
      check(object.bytes.end() <= input.begin() + image->size, "an object lies within its image");
    }
  }
  if (const auto package = read_rpm_name(input))
    check(search(input, package->name) != Bytes::npos, "a package's name comes from its file");
  for (const size_t start : possible_payload_starts(input))
    check(input.at(start - 1) == '\n', "a payload starts a line");
  check(end_of_program(input) != 0U, "a program has a header");
  closed_format_by_start(input);
  closed_format_by_end(input, input.size());
  closed_program(input);
}

}  // namespace cuwarden::fuzz
