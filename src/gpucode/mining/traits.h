#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/result.h"
#include "model/format.h"
#include "model/trait.h"

namespace cuwarden {

struct ImageRoutines;
struct PtxText;

// The signs of proof of work in a module, sorted by kernel, each once whatever the number of
// images. A device function that no kernel is seen to call stands under its own name. It succeeds
// for every module that ModuleReader can read. Opaque images give nothing. See
// docs/mining-traits.md. To get the Module as well, ModuleReader::read_with_traits is cheaper.
Result<std::vector<MiningTrait>> mining_traits(Bytes module);

// The same search, for a caller that unpacks the images of a module itself.
class TraitSearch {
 public:
  Status add_cubin(Bytes bytes);
  void add_ptx(const PtxText& stripped);
  std::vector<MiningTrait> traits() const;

 private:
  void add_routines(ImageRoutines image);

  std::map<std::string, std::vector<std::string_view>> signs_by_kernel_;
};

}  // namespace cuwarden
