#include "scan/plain_search.h"

#include "base/module_extent.h"
#include "gpucode/other_vendors.h"
#include "scan/generator_files.h"
#include "scan/program_outline.h"
#include "unpack/closed_formats.h"

namespace cuwarden {
namespace {

constexpr size_t kWindowSize = 8 << 20;
// A window grows until it holds the module that it starts with.
constexpr size_t kMaxWindowSize = CW_MAX_MODULE_SIZE + kWindowSize;

class PlainSearch {
 public:
  PlainSearch(const ScanContext& context, Input& input, uint64_t size, const Place& place)
      : context_(context),
        input_(input),
        size_(size),
        place_(place),
        node_(*place.node),
        start_(input.offset()),
        is_in_program_(place.is_in_program || is_compiled(input.held())) {}

  void search_whole() {
    const Bytes bytes = input_.held();
    const WindowSearch found = search_window(true);
    const Bytes own = bytes.substr(0, found.searched);
    for_each_damaged_fatbin(own, found.modules,
                            [&](EmbeddedModule damaged) { add(std::move(damaged)); });
    note_ends(own, own, own.size());
    note_program(own);
    input_.consume(found.searched);
  }

  Status search_stream(ThreadBuffers& buffers) {
    ProgramOutline outline = TRY(ProgramOutline::of(input_.held()));
    node_.note_unopened(closed_format_by_start(input_.held()));
    if (input_.held().starts_with("#!")) node_.note_unopened(closed_program(input_.held()));
    note_vendor(vendor_of_file(input_.held()));
    for (size_t wanted = kWindowSize; done() < size_;) {
      context_.pool.drain(buffers);
      const Bytes bytes = TRY(input_.hold(wanted));
      if (bytes.empty()) break;
      const WindowSearch found = search_window(input_.is_held_to_end() || wanted == kMaxWindowSize);
      const Bytes searched = bytes.substr(0, found.searched);
      outline.add(done(), searched, found.modules);
      input_.consume(searched.size());
      if (input_.is_held_to_end() || done() >= size_) note_ends({}, searched, done());
      // Growing by a quarter wastes little memory, and copies each byte only a few times.
      const size_t left = input_.held().size();
      wanted = std::min(left + std::max(kWindowSize, left / 4), kMaxWindowSize);
    }
    for (EmbeddedModule& damaged : outline.damaged_fatbins(done())) add(std::move(damaged));
    note_program(outline.bytes());
    return Ok{};
  }

 private:
  uint64_t done() const { return input_.offset() - start_; }

  WindowSearch search_window(bool ends_file) {
    const FileWindow window{input_.held(), size_ - done(), done() == 0, ends_file, is_in_program_};
    WindowSearch found = context_.finder.search(window, input_, node_);
    note_vendor(found.other_vendor);
    return found;
  }

  void add(EmbeddedModule module) {
    context_.finder.add(std::move(module), nullptr, start_, node_);
  }

  void note_ends(Bytes start, Bytes end, uint64_t size) {
    node_.note_unopened(closed_format_by_start(start));
    node_.note_unopened(closed_format_by_end(end, size));
  }

  void note_program(Bytes file) {
    node_.note_unopened(closed_program(file));
    note_vendor(vendor_of_file(file));
    if (place_.is_file_start) note_generator(context_.options, place_.path, file, node_);
  }

  void note_vendor(std::string_view vendor) {
    if (!vendor.empty()) node_.other_vendor = vendor;
  }

  const ScanContext& context_;
  Input& input_;
  const uint64_t size_;
  const Place& place_;
  Node& node_;
  const uint64_t start_;
  const bool is_in_program_;
};

}  // namespace

Status search_plain(const ScanContext& context, ThreadBuffers& buffers, Input& input, uint64_t size,
                    const Place& place) {
  PlainSearch search(context, input, size, place);
  if (!input.is_held_to_end()) return search.search_stream(buffers);
  search.search_whole();
  return Ok{};
}

void check_unknown_bytes(Bytes bytes, Node& node) {
  uint64_t cursor = 0;
  const auto check_up_to = [&](uint64_t end) {
    if (end > cursor && looks_packed(bytes.substr(cursor, end - cursor)))
      node.note_unopened(kUnknownPayload);
  };
  search_window({.bytes = bytes, .starts_file = false}, [&](const EmbeddedModule& module) {
    check_up_to(module.offset);
    cursor = module.offset + module.stored.size();
  });
  check_up_to(bytes.size());
}

void search_gap(const ScanContext& context, Input& input, Bytes gap, Node& node) {
  check_unknown_bytes(gap, node);
  context.finder.search({.bytes = gap, .starts_file = false}, input, node);
}

}  // namespace cuwarden
