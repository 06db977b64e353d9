#include "scan/file_scanner.h"
#include "scan/listing.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

class DigestsOnly : public ModuleCollector {
 public:
  std::optional<Unpacked> recognise_packed(const Digest& /*packed*/) override {
    return std::nullopt;
  }
  bool wants(const Digest& /*digest*/) override { return false; }
  void take(const Digest& /*digest*/, Bytes /*bytes*/, ModuleReader& /*reader*/) override {}
};

}  // namespace

void run(Bytes input) {
  const ScanOptions options{.finds_generators = true, .checks_package_records = true};
  DigestsOnly collector;
  ScanProgress progress;
  ScanThreads pool;
  CodeFinder finder(pool, collector, progress);
  MetadataKeeper metadata;
  const ScanContext context{options, pool, finder, metadata};
  Node node;
  pool.push_file([&](ThreadBuffers& buffers) {
    Input file(input, nullptr);
    const Place place{.path = "file", .node = &node, .is_on_disk = true};
    place.budget->add_file_size(input.size());
    // Without the allowance for zeros, a bomb ends in a moment.
    (void)place.budget->spend_on_zeros((2ULL << 30) + (250 << 20));
    check(static_cast<bool>(scan_file(context, buffers, file, place)), "memory can be read");
    check(file.held().empty() || !node.faults.empty() || !node.unopened.empty(),
          "what was not read is named");
  });
  (void)pool.run(1);
  ScanResult result;
  list_node(node, "file", options, result);
}

}  // namespace cuwarden::fuzz
