#include "support.h"

#include <lz4.h>

#include "base/file.h"

namespace cuwarden::test {
namespace {

std::string padded(std::string bytes) {
  bytes.resize((bytes.size() + 7) / 8 * 8);
  return bytes;
}

std::string lz4(Bytes bytes) {
  const int size = static_cast<int>(bytes.size());
  std::string packed(LZ4_compressBound(size), '\0');
  packed.resize(LZ4_compress_default(bytes.data(), packed.data(), size, LZ4_compressBound(size)));
  return packed;
}

std::string entry_bytes(const Entry& entry) {
  std::string header(64, '\0');
  const auto here = [&] { return static_cast<uint32_t>(header.size()); };
  if (!entry.source_name.empty()) {
    put(header, 0x20, here());
    put(header, 0x24, static_cast<uint32_t>(entry.source_name.size()));
    header += padded(entry.source_name + '\0');
  }
  if (!entry.options.empty()) {
    put(header, 0x14, here());
    header += bytes_of(std::array{here() + 8, static_cast<uint32_t>(entry.options.size())});
    header += padded(entry.options + '\0');
  }
  std::string payload = entry.image;
  if ((entry.flags & (Entry::kLz4 | Entry::kZstd)) != 0) {
    payload =
        ((entry.flags & Entry::kLz4) != 0 ? lz4(payload) : zstd(payload)) + entry.after_packed;
    put(header, 0x10, static_cast<uint32_t>(payload.size()));
    put(header, 0x38, uint64_t{entry.image.size()});
  }
  payload = padded(payload);
  put(header, 0x00, entry.kind);
  put(header, 0x02, uint16_t{0x101});
  put(header, 0x04, here());
  put(header, 0x08, uint64_t{payload.size()});
  put(header, 0x1C, entry.arch);
  put(header, 0x28, entry.flags);
  return header + payload;
}

}  // namespace

std::string fixture(const std::string& name) {
  return must(read_file(FIXTURES + name, 1 << 20));
}

Module read(Bytes bytes) {
  return must(ModuleReader(ImageDigests::kCompute).read(bytes));
}

Digest code_of(Bytes bytes) {
  return read(bytes).images.at(0).identity.code;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  size_t at = text.find(from);
  if (at == std::string::npos) throw std::runtime_error("not found: " + std::string(from));
  for (; at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
  return text;
}

std::string zstd(Bytes bytes) {
  std::string packed(ZSTD_compressBound(bytes.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), bytes.data(), bytes.size(), 1));
  return packed;
}

std::string ptx(const std::vector<std::string>& kernels, int value) {
  std::string text = ".version 8.0\n.target sm_90\n.address_size 64\n";
  for (const std::string& name : kernels) {
    text += ".visible .entry " + name + "(.param .u64 out)\n{\n.reg .b64 %rd;\n";
    text += "ld.param.u64 %rd, [out];\nst.u32 [%rd], " + std::to_string(value) + ";\nret;\n}\n";
  }
  return text;
}

std::string fatbin(const std::vector<Entry>& entries) {
  std::string bytes("\x50\xED\x55\xBA\x01\x00\x10\x00........", 16);
  for (const Entry& entry : entries) bytes += entry_bytes(entry);
  put(bytes, 8, uint64_t{bytes.size() - 16});
  return bytes;
}

std::string ElfEditor::name_of(size_t index) const {
  return &bytes.at(section(header().e_shstrndx).sh_offset + section(index).sh_name);
}

size_t ElfEditor::index_of(std::string_view name) const {
  for (size_t index = 0; index < header().e_shnum; ++index) {
    if (name_of(index) == name) return index;
  }
  throw std::runtime_error("no section " + std::string(name));
}

ElfEditor& ElfEditor::flip(std::string_view name, size_t offset) {
  bytes.at(section(name).sh_offset + offset) ^= 1;
  return *this;
}

Baseline baseline_of(const std::vector<std::string>& modules) {
  Baseline baseline;
  baseline.header.workload = "train";
  for (const std::string& module : modules) {
    ModuleRecord record = record_of(read(module));
    record.sources.insert({std::string(kLearned), "/opt/libop.so"});
    baseline.add(sha256(module), std::move(record));
  }
  return baseline;
}

TemporaryFolder::TemporaryFolder()
    : path_(std::filesystem::temp_directory_path() / ("cuwarden-test-" + must(random_hex(8)))) {
  std::filesystem::create_directory(path_);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::vector<std::string> TemporaryFolder::names() const {
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(path_)) {
    found.push_back(entry.path().filename());
  }
  std::sort(found.begin(), found.end());
  return found;
}

}  // namespace cuwarden::test
