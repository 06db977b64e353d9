#include "gpucode/embedded.h"

#include "base/module_bytes.h"
#include "base/multi_search.h"
#include "base/text.h"
#include "gpucode/host_sections.h"
#include "gpucode/module_reader.h"
#include "gpucode/zstd_cubin.h"

namespace cuwarden {
namespace {

enum class Signature { kFatbin, kElf, kZstd, kPtxVersion };
constexpr std::array<Bytes, 4> kSignatures = {"\x50\xED\x55\xBA", "\x7F\x45\x4C\x46",
                                              "\x28\xB5\x2F\xFD", ".version"};

// Comments before ".version" are a few hundred bytes. Tools may add a licence.
constexpr size_t kMaxPtxPreamble = 64 << 10;
// Real files have none or a few, and rejecting one can take a walk over 65,536 entries.
constexpr size_t kMaxLookAlikes = 500;

EmbeddedModule whole(Bytes file, uint64_t offset, Format format) {
  EmbeddedModule module;
  module.offset = offset;
  module.format = format;
  const auto bytes = leading_module(file.substr(offset));
  if (bytes) {
    module.stored = *bytes;
  } else {
    module.stored = file.substr(offset);
    module.fault = bytes.error().message;
  }
  return module;
}

using Visit = std::function<void(EmbeddedModule)>;

class Finder {
 public:
  Finder(Bytes file, const Visit& visit) : file_(file), visit_(visit) {}

  // Returns where the modules lie.
  std::vector<FileRange> run() && {
    if (const Format format = format_of(file_);
        format != Format::kOther || content_of(file_) == CW_TILE_IR) {
      accept(whole(file_, 0, format));
    }
    size_t from = done_;
    while (const auto hit = search_any<kSignatures>(file_, from)) {
      if (auto module = examine(*hit)) accept(std::move(*module));
      from = std::max(done_, hit->offset + 1);
      if (look_alikes_ > kMaxLookAlikes) {
        accept(
            {.offset = from,
             .fault = fmt::format("the search stopped after {} damaged modules", kMaxLookAlikes)});
        break;
      }
    }
    return std::move(found_);
  }

 private:
  void accept(EmbeddedModule module) {
    done_ = module.offset + module.stored.size();
    found_.push_back({module.offset, module.stored.size()});
    visit_(std::move(module));
  }

  std::optional<EmbeddedModule> examine(SearchHit hit) {
    switch (static_cast<Signature>(hit.needle)) {
      case Signature::kFatbin:
        return fatbin_at(hit.offset);
      case Signature::kElf:
        return cubin_at(hit.offset);
      case Signature::kZstd:
        return zstd_cubins_.cubin_at(file_, hit.offset);
      case Signature::kPtxVersion:
        return ptx_around(hit.offset);
    }
    return std::nullopt;
  }

  std::optional<EmbeddedModule> fatbin_at(size_t offset) {
    EmbeddedModule module = whole(file_, offset, Format::kFatbin);
    if (!module.fault.empty()) return std::nullopt;
    if (has_entry_chain(module.stored)) return module;
    ++look_alikes_;
    return std::nullopt;
  }

  std::optional<EmbeddedModule> cubin_at(size_t offset) {
    const auto header = read_at<cw_elf_header>(file_, offset);
    if (!header || cw_is_cubin_header(&*header) == 0) return std::nullopt;
    EmbeddedModule module = whole(file_, offset, Format::kCubin);
    if (module.fault.empty()) return module;
    ++look_alikes_;
    return std::nullopt;
  }

  // PTX in a program is a C string, so it ends at a NUL; in CuPy's cache it ends with the file.
  // Templates for run-time compilers look much the same, and are told apart by not being whole PTX.
  std::optional<EmbeddedModule> ptx_around(size_t version) {
    if (version < text_checked_) return std::nullopt;
    const size_t end = std::min(file_.find('\0', version), file_.size());
    text_checked_ = end;
    const size_t earliest = std::max(done_, version - std::min(version, kMaxPtxPreamble));
    size_t start = version;
    while (start > earliest && is_text(file_[start - 1])) --start;
    // Data that happens to be text may come straight before it.
    if (format_of(file_.substr(start, end - start)) != Format::kPtx) {
      start = std::min(search(file_.substr(0, version), "//", start), version);
    }
    const Bytes text = file_.substr(start, end - start);
    if (search(text, ".target") == Bytes::npos) return std::nullopt;
    const auto read = ModuleReader().read(text);
    if (!read || !read->images.front().identity.holds_code ||
        !is_plain_arch(read->images.front().identity.arch)) {
      return std::nullopt;
    }
    // Outside a program, what follows the PTX is likely more source code, not part of it.
    if (!read->images.front().canonical && !is_compiled(file_)) return std::nullopt;
    return whole(file_, start, Format::kPtx);
  }

  static bool is_text(char c) {
    return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t';
  }

  static bool is_plain_arch(std::string_view arch) {
    return (consume(arch, "sm_") || consume(arch, "compute_")) && consists_of(arch, "0123456789af");
  }

  Bytes file_;
  const Visit& visit_;
  std::vector<FileRange> found_;
  ZstdCubinProbe zstd_cubins_;
  size_t done_ = 0;
  size_t look_alikes_ = 0;
  size_t text_checked_ = 0;
};

// The sections that nvcc fills hold only fatbins and padding, so anything else there is damage.
void visit_damage(Bytes file, const std::vector<FileRange>& modules, const Visit& visit) {
  for (const FileRange& section : fatbin_sections(file)) {
    uint64_t cursor = section.offset;
    const uint64_t end = section.offset + section.size;
    const auto check_up_to = [&](uint64_t limit) {
      const auto gap = slice(file, cursor, limit - cursor);
      const size_t stray = gap ? gap->find_first_not_of('\0') : 0;
      if (stray == Bytes::npos) return;
      EmbeddedModule damaged;
      damaged.offset = cursor + stray;
      damaged.format = Format::kFatbin;
      damaged.stored = gap ? gap->substr(stray) : Bytes();
      damaged.fault = gap ? "the fatbin is damaged" : "the file is truncated";
      visit(std::move(damaged));
    };
    for (const FileRange& module : modules) {
      const uint64_t module_end = module.offset + module.size;
      if (module_end <= cursor || module.offset >= end) continue;
      if (module.offset > cursor) check_up_to(module.offset);
      cursor = module_end;
    }
    if (cursor < end) check_up_to(end);
  }
}

}  // namespace

bool is_compiled(Bytes head) {
  return content_of(head) != CW_TEXT || head.starts_with("!<arch>");
}

Result<Bytes> EmbeddedModule::unpack(Unpacker& unpacker) const {
  if (!fault.empty()) return Error{fault};
  if (compression == Compression::kNone) return stored;
  return leading_module(TRY(unpacker.unpack(compression, stored, unpacked_size)));
}

void for_each_module(Bytes file, const Visit& visit) {
  visit_damage(file, Finder(file, visit).run(), visit);
}

std::vector<EmbeddedModule> find_modules(Bytes file) {
  std::vector<EmbeddedModule> modules;
  for_each_module(file, [&](EmbeddedModule module) { modules.push_back(std::move(module)); });
  std::stable_sort(modules.begin(), modules.end(),
                   [](const auto& left, const auto& right) { return left.offset < right.offset; });
  return modules;
}

}  // namespace cuwarden
