#include "pipeline/examination.h"

namespace cuwarden {
namespace {

// A name proves nothing, so the library must be as expected as its operators are taken to be.
bool is_from_stock_generator(const ModuleRecord& record, const Observation& module,
                             const Process& process, Catalogue* catalogue) {
  if (is_torch_operator_in_triton(record)) return true;
  const Caller& caller = *module.caller;
  if (!looks_like_stock_operator(record, module.origin, caller)) return false;
  if (provenance_for(process, caller.find_provenance) == Provenance::kImage) return true;
  if (catalogue == nullptr || !catalogue->has_generators() || !caller.digest) return false;
  const auto digest = caller.digest();
  return digest && catalogue->is_scanned_generator(*digest);
}

}  // namespace

std::optional<Provenance> provenance_for(const Process& process, const ProvenanceFinder& find) {
  const std::optional<Provenance> found = find ? find() : std::nullopt;
  const bool is_contained = !process.container.id.empty() || process.pod;
  return is_contained || !found || found == Provenance::kMemory ? found : Provenance::kHost;
}

Examination examine(const Observation& module, std::optional<Holding> holder,
                    const Process& process, Catalogue* catalogue) {
  Examination found{.holder = std::move(holder), .caller = module.caller->path};
  if (!module.digest) {
    found.fault = module.fault;
    return found;
  }
  const Contents contents = module.contents(found.holder ? Traits::kSkip : Traits::kFind);
  if (!contents || !*contents) {
    found.fault = contents ? contents->error().message
                           : "its bytes were gone by its turn, or no worker could start";
    return found;
  }
  const ModuleRecord& record = **contents;
  const std::vector<std::string>& names = record.detail.names;
  const size_t listed = std::min(names.size(), kMaxListedKernels);
  found.kernels.assign(names.begin(), names.begin() + static_cast<ptrdiff_t>(listed));
  found.omitted_kernels = names.size() - listed;
  // Traits never speak against code that somebody has put in a baseline.
  if (found.holder) return found;
  found.traits = record.traits;
  // Some of cuSPARSE's modules have NVVM IR beside their cubins.
  found.opaque_images = record.count_opaque_images();
  if (found.opaque_images != 0 &&
      found.opaque_images == static_cast<size_t>(std::ranges::count(record.images, true,
                                                                    &ImageIdentity::holds_code))) {
    found.fault = "all its code is of a kind that cannot be searched for mining traits";
  }
  found.is_from_stock_generator =
      found.traits.empty() && is_from_stock_generator(record, module, process, catalogue);
  return found;
}

}  // namespace cuwarden
