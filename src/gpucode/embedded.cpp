#include "gpucode/embedded.h"

#include <utility>

#include "base/module_bytes.h"
#include "base/multi_search.h"
#include "base/text.h"
#include "gpucode/module_reader.h"
#include "gpucode/other_vendors.h"
#include "gpucode/ptx_splitter.h"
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
// Left for the next window. It holds any header, and the first block of a zstd frame.
constexpr size_t kWindowMargin = 256 << 10;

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

class Finder {
 public:
  Finder(const FileWindow& window, const ModuleVisitor& visit)
      : window_(window), file_(window.bytes), visit_(visit) {}

  WindowSearch run() && {
    const size_t margin = window_.ends_file ? 0 : std::min(file_.size(), kWindowMargin);
    size_t stop = std::min(window_.limit, file_.size() - margin);
    if (const Format format = format_of(file_);
        window_.starts_file && (format != Format::kOther || content_of(file_) == CW_TILE_IR)) {
      EmbeddedModule module = whole(file_, 0, format);
      if (needs_more(module)) return {};
      accept(std::move(module));
    }
    const Bytes haystack = file_.substr(0, stop + kSignatures.back().size());
    for (size_t from = done_; const auto hit = search_any<kSignatures>(haystack, from);) {
      if (hit->offset >= stop) break;
      if (auto module = examine(*hit)) accept(std::move(*module));
      if (is_cut_off_) {
        stop = hit->offset;
        break;
      }
      from = std::max(done_, hit->offset + 1);
      if (look_alikes_ > kMaxLookAlikes) {
        accept(
            {.offset = from,
             .fault = fmt::format("the search stopped after {} damaged modules", kMaxLookAlikes)});
        break;
      }
    }
    const bool is_over = stop == window_.limit || stop == file_.size();
    found_.searched = std::max(done_, is_over ? stop : stop - std::min(stop, kMaxPtxPreamble));
    return std::move(found_);
  }

 private:
  // Whether the module may go on past the window.
  bool needs_more(const EmbeddedModule& module) {
    is_cut_off_ = !window_.ends_file && module.offset + module.stored.size() == file_.size() &&
                  (module.fault.empty() || module.fault == fault_text(CW_FAULT_TRUNCATED));
    return is_cut_off_;
  }

  void accept(EmbeddedModule module) {
    done_ = module.offset + module.stored.size();
    found_.modules.push_back({module.offset, module.stored.size()});
    visit_(std::move(module));
  }

  std::optional<EmbeddedModule> examine(SearchHit hit) {
    switch (static_cast<Signature>(hit.needle)) {
      case Signature::kFatbin:
        return fatbin_at(hit.offset);
      case Signature::kElf:
        return cubin_at(hit.offset);
      case Signature::kZstd:
        return zstd_cubin_at(hit.offset);
      case Signature::kPtxVersion:
        return ptx_around(hit.offset);
    }
    return std::nullopt;
  }

  std::optional<EmbeddedModule> fatbin_at(size_t offset) {
    EmbeddedModule module = whole(file_, offset, Format::kFatbin);
    if (needs_more(module) || !module.fault.empty()) return std::nullopt;
    if (has_entry_chain(module.stored)) return module;
    ++look_alikes_;
    return std::nullopt;
  }

  std::optional<EmbeddedModule> cubin_at(size_t offset) {
    const auto header = read_at<cw_elf_header>(file_, offset);
    if (!header || cw_is_cubin_header(&*header) == 0) {
      if (found_.other_vendor.empty()) found_.other_vendor = vendor_of_elf(file_.substr(offset));
      return std::nullopt;
    }
    EmbeddedModule module = whole(file_, offset, Format::kCubin);
    if (needs_more(module)) return std::nullopt;
    if (module.fault.empty()) return module;
    // CuPy's cache has a checksum and then a cubin, less a last byte that it takes for a string's
    // end. Python puts that back.
    if (const Bytes rest = file_.substr(offset); cw_cubin_tables_end(&*header) == rest.size() + 1)
      return {{offset, rest, Format::kCubin, Compression::kWithoutLastZero, rest.size() + 1}};
    ++look_alikes_;
    return std::nullopt;
  }

  std::optional<EmbeddedModule> zstd_cubin_at(size_t offset) {
    auto module = zstd_cubins_.cubin_at(file_, offset);
    if (!module || needs_more(*module) || !module->fault.empty()) return std::nullopt;
    return module;
  }

  // Templates for run-time compilers look much like PTX, and are told apart by not being whole.
  std::optional<EmbeddedModule> ptx_around(size_t version) {
    if (version < text_checked_) return std::nullopt;
    if (version >= string_.end) enter_string(version);
    if (!string_.splitter.opens_text(version - string_.start)) return std::nullopt;
    is_cut_off_ = !window_.ends_file && string_.end == file_.size();
    if (is_cut_off_) return std::nullopt;
    version = past_mention(version);
    const size_t start = ptx_start(version);
    const size_t end = ptx_end(version);
    text_checked_ = end;
    if (!string_.first_text) string_.first_text = start;
    const Bytes text = file_.substr(start, end - start);
    if (!is_whole_ptx(text)) return std::nullopt;
    EmbeddedModule module = whole(file_.substr(0, end), start, Format::kPtx);
    const FileRange unsplit{*string_.first_text, string_.end - *string_.first_text};
    if (!std::exchange(string_.has_module, true) && unsplit.size != text.size())
      module.unsplit = unsplit;
    return module;
  }

  void enter_string(size_t version) {
    const size_t start = text_run_start(version);
    const size_t end = std::min(file_.find('\0', version), file_.size());
    string_ = {start, end, PtxSplitter(file_.substr(start, end - start))};
  }

  size_t text_run_start(size_t version) const {
    const size_t earliest =
        std::max({done_, text_checked_, version - std::min(version, kMaxPtxPreamble)});
    size_t start = version;
    while (start > earliest && is_text(file_[start - 1])) --start;
    return start;
  }

  // The comments before a text may mention ".version". Returns where the directive itself is.
  size_t past_mention(size_t version) const {
    const size_t run = text_run_start(version);
    // Looking past other data is done once for each string, which keeps the search linear.
    const size_t comment =
        string_.first_text ? run : std::min(search(file_.substr(0, version), "//", run), version);
    for (const size_t from : {run, comment}) {
      const size_t token = string_.splitter.after_space_and_comments(from - string_.start);
      if (string_.start + token > version && string_.splitter.opens_text(token))
        return string_.start + token;
    }
    return version;
  }

  size_t ptx_start(size_t version) const {
    const size_t base = string_.start;
    const size_t start =
        base + string_.splitter.text_start(text_run_start(version) - base, version - base);
    const Bytes head = file_.substr(start, version - start + std::size(".version"));
    return format_of(head) == Format::kPtx ? start : version;
  }

  size_t ptx_end(size_t version) const {
    const size_t end = string_.start + string_.splitter.text_end(version - string_.start);
    const Bytes rest = file_.substr(end, string_.end - end);
    // Outside a program, PTX that other text follows is likely quoted in source code. It is taken
    // with that text, which then shows that it is not whole.
    const bool is_quoted = !window_.is_in_program && !rest.empty() && is_text(rest.front()) &&
                           format_of(rest) != Format::kPtx;
    return is_quoted ? string_.end : end;
  }

  bool is_whole_ptx(Bytes text) const {
    if (search(text, ".target") == Bytes::npos) return false;
    const auto read = ModuleReader().read(text);
    if (!read) return false;
    const Image& image = read->images.front();
    return image.identity.holds_code && is_plain_arch(image.identity.arch) &&
           (image.canonical || window_.is_in_program);
  }

  static bool is_text(char c) {
    return (c >= ' ' && c <= '~') || c == '\n' || c == '\r' || c == '\t';
  }

  static bool is_plain_arch(std::string_view arch) {
    return (consume(arch, "sm_") || consume(arch, "compute_")) && consists_of(arch, "0123456789af");
  }

  // The bytes around the last ".version", up to the next NUL or the end of the file.
  struct CString {
    size_t start = 0;
    size_t end = 0;
    PtxSplitter splitter;
    std::optional<size_t> first_text;
    bool has_module = false;
  };

  const FileWindow& window_;
  Bytes file_;
  const ModuleVisitor& visit_;
  WindowSearch found_;
  bool is_cut_off_ = false;
  ZstdCubinProbe zstd_cubins_;
  size_t done_ = 0;
  size_t look_alikes_ = 0;
  size_t text_checked_ = 0;
  CString string_;
};

}  // namespace

WindowSearch search_window(const FileWindow& window, const ModuleVisitor& visit) {
  return Finder(window, visit).run();
}

void for_each_damaged_fatbin(Bytes file, const std::vector<FileRange>& modules,
                             const ModuleVisitor& visit) {
  for (const FileRange& section : HostElf(file).fatbin_sections()) {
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

bool is_compiled(Bytes head) {
  return content_of(head) != CW_TEXT || head.starts_with("!<arch>");
}

Result<Bytes> EmbeddedModule::unpack(Unpacker& unpacker) const {
  if (!fault.empty()) return Error{fault};
  if (compression == Compression::kNone) return stored;
  return leading_module(TRY(unpacker.unpack(compression, stored, unpacked_size)));
}

std::vector<EmbeddedModule> find_modules(Bytes file) {
  std::vector<EmbeddedModule> modules;
  const auto keep = [&](EmbeddedModule module) { modules.push_back(std::move(module)); };
  const WindowSearch found =
      search_window({.bytes = file, .is_in_program = is_compiled(file)}, keep);
  for_each_damaged_fatbin(file, found.modules, keep);
  std::stable_sort(modules.begin(), modules.end(),
                   [](const auto& left, const auto& right) { return left.offset < right.offset; });
  return modules;
}

}  // namespace cuwarden
