#pragma once

#include <elf.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "baseline/baseline_file.h"
#include "gpucode/module_reader.h"

namespace cuwarden::test {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// The value, or a failed test.
template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return std::move(*result);
}

template <class T>
T must(std::optional<T> value) {
  if (!value) throw std::runtime_error("a value is missing");
  return std::move(*value);
}

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message;
}

std::string fixture(const std::string& name);
Module read(Bytes bytes);
Digest code_of(Bytes bytes);
// Replaces every `from`, of which there must be one.
std::string replaced(std::string text, std::string_view from, std::string_view to);
std::string zstd(Bytes bytes);

template <class T>
void put(std::string& bytes, size_t offset, const T& value) {
  bytes.replace(offset, sizeof value, bytes_of(value));
}

// PTX with one kernel for each name, each storing `value`.
std::string ptx(const std::vector<std::string>& kernels, int value = 1);

// Describes one entry of a fatbin.
struct Entry {
  static constexpr uint64_t kLz4 = 0x2000;
  static constexpr uint64_t kZstd = 0x8000;

  std::string image;
  uint16_t kind = 2;
  uint32_t arch = 90;
  uint64_t flags = 0x11;
  std::string options;
  std::string source_name;
  std::string after_packed;  // Goes after the compressed data, and counts as part of it.
};
std::string fatbin(const std::vector<Entry>& entries);

// Edits a cubin through <elf.h> alone, so that it shares no code with the reader under test.
class ElfEditor {
 public:
  explicit ElfEditor(std::string cubin) : bytes(std::move(cubin)) {}

  Elf64_Ehdr header() const { return must(read_at<Elf64_Ehdr>(bytes, 0)); }
  size_t header_offset(size_t index) const { return header().e_shoff + index * sizeof(Elf64_Shdr); }
  Elf64_Shdr section(size_t index) const {
    return must(read_at<Elf64_Shdr>(bytes, header_offset(index)));
  }
  Elf64_Shdr section(std::string_view name) const { return section(index_of(name)); }
  std::string name_of(size_t index) const;
  size_t index_of(std::string_view name) const;

  template <class Change>
  ElfEditor& edit(std::string_view name, Change change) {
    Elf64_Shdr changed = section(name);
    change(changed);
    put(bytes, header_offset(index_of(name)), changed);
    return *this;
  }
  ElfEditor& flip(std::string_view name, size_t offset = 0);

  std::string bytes;
};

Baseline baseline_of(const std::vector<std::string>& modules);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::string operator/(const std::string& name) const { return path_ / name; }
  std::vector<std::string> names() const;

 private:
  std::filesystem::path path_;
};

}  // namespace cuwarden::test
