#include "gpucode/mining/traits.h"

#include "gpucode/bounds.h"
#include "gpucode/mining/mining_signs.h"
#include "gpucode/mining/routines.h"
#include "gpucode/module_reader.h"

namespace cuwarden {
namespace {

// Functions that lie deeper are judged under their own names.
constexpr int kMaxCallDepth = 64;

// Adds to a routine's mixing that of all that it calls.
void add_callees(std::vector<Routine>& routines, std::vector<bool>& reached, size_t index,
                 int depth) {
  reached[index] = true;
  std::vector<size_t>& callees = routines[index].callees;
  std::sort(callees.begin(), callees.end());
  callees.erase(std::unique(callees.begin(), callees.end()), callees.end());
  for (const size_t callee : callees) {
    if (callee == index || routines[callee].is_kernel || depth == kMaxCallDepth) continue;
    if (!reached[callee]) add_callees(routines, reached, callee, depth + 1);
    routines[index].mixing.add(routines[callee].mixing);
  }
}

Status add_image(Format format, Bytes bytes, TraitSearch& search) {
  if (format == Format::kCubin) return search.add_cubin(bytes);
  if (format == Format::kPtx) search.add_ptx(TRY(strip_ptx(up_to_nul(bytes))));
  return Ok{};
}

Status add_images(Bytes fatbin, TraitSearch& search) {
  const std::vector<FatbinEntry> entries = TRY(read_fatbin_entries(fatbin));
  TRY(check_unpacked_size(entries));
  Unpacker unpacker;
  for (const FatbinEntry& entry : entries) {
    if (entry.format == Format::kOther) continue;
    const Bytes image = TRY(unpacker.unpack(entry.compression, entry.stored, entry.unpacked_size));
    TRY(add_image(entry.format, image, search));
  }
  return Ok{};
}

}  // namespace

Status TraitSearch::add_cubin(Bytes bytes) {
  add_routines(TRY(cubin_routines(bytes)));
  return Ok{};
}

void TraitSearch::add_ptx(const PtxText& stripped) {
  add_routines(ptx_routines(stripped));
}

void TraitSearch::add_routines(ImageRoutines image) {
  std::vector<bool> reached(image.routines.size());
  for (const bool kernels : {true, false}) {
    for (size_t i = 0; i < image.routines.size(); ++i) {
      const Routine& routine = image.routines[i];
      if (routine.is_kernel != kernels || reached[i]) continue;
      add_callees(image.routines, reached, i, 0);
      for (const std::string_view sign : mining_signs(routine.mixing, image.shared_data)) {
        if (signs_by_kernel_.size() == kMaxMarkedKernels &&
            !signs_by_kernel_.contains(routine.name))
          break;
        std::vector<std::string_view>& kept = signs_by_kernel_[routine.name];
        if (std::find(kept.begin(), kept.end(), sign) == kept.end()) kept.push_back(sign);
      }
    }
  }
}

std::vector<MiningTrait> TraitSearch::traits() const {
  std::vector<MiningTrait> traits;
  for (const auto& [kernel, signs] : signs_by_kernel_) {
    for (const std::string_view sign : signs) traits.push_back({kernel, std::string(sign)});
  }
  return traits;
}

Result<std::vector<MiningTrait>> mining_traits(Bytes module) {
  const Format format = format_of(module);
  if (format == Format::kOther) return fail("it is not a fatbin, a cubin or PTX");
  TraitSearch search;
  TRY(format == Format::kFatbin ? add_images(module, search) : add_image(format, module, search));
  return search.traits();
}

}  // namespace cuwarden
