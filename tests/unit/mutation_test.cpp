// Changes every byte of real modules, by a seeded random amount. Whatever is still trusted
// afterwards must lie in a place that this file, by its own reading of the format, knows is inert.

#include <random>

#include "support.h"

namespace cuwarden::test {
namespace {

class Places {
 public:
  explicit Places(size_t size) : inert_(size) {}
  void allow(size_t offset, size_t size) {
    std::fill_n(inert_.begin() + static_cast<long>(offset), size, true);
  }
  bool allows(size_t offset) const { return inert_.at(offset); }

 private:
  std::vector<bool> inert_;
};

bool names_debug_data(std::string_view name) {
  return name.find("debug_") != std::string::npos || name == ".note.nv.tkinfo";
}

void allow_in_cubin(const ElfEditor& cubin, size_t base, Places& places) {
  for (size_t index = 0; index < cubin.header().e_shnum; ++index) {
    const Elf64_Shdr section = cubin.section(index);
    const std::string name = cubin.name_of(index);
    if (names_debug_data(name)) {
      places.allow(base + section.sh_offset, section.sh_size);
      places.allow(base + cubin.header_offset(index), sizeof section);
    }
    for (size_t at = 0; section.sh_type == SHT_STRTAB && at < section.sh_size;) {
      const std::string_view text = &cubin.bytes.at(section.sh_offset + at);
      if (names_debug_data(text)) places.allow(base + section.sh_offset + at, text.size() + 1);
      at += text.size() + 1;
    }
    for (size_t at = 0; name.ends_with(".symtab") && at < section.sh_size;
         at += sizeof(Elf64_Sym)) {
      const auto symbol = must(read_at<Elf64_Sym>(cubin.bytes, section.sh_offset + at));
      if (names_debug_data(cubin.name_of(symbol.st_shndx))) {
        places.allow(base + section.sh_offset + at, sizeof symbol);
      }
    }
  }
}

std::optional<std::vector<ImageIdentity>> identities(ModuleReader& reader, Bytes bytes) {
  const auto module = reader.read(bytes);
  if (!module) return std::nullopt;
  std::vector<ImageIdentity> images;
  for (const Image& image : module->images) images.push_back(image.identity);
  return images;
}

bool is_trusted(const std::optional<std::vector<ImageIdentity>>& images,
                const std::vector<ImageIdentity>& original) {
  return images && std::equal(original.begin(), original.end(), images->begin(), images->end(),
                              [](const ImageIdentity& before, const ImageIdentity& after) {
                                return before.has_code_of(after) && before.kind == after.kind &&
                                       before.arch == after.arch &&
                                       before.settings == after.settings;
                              });
}

// Gives the number of changes that left the module trusted.
size_t check_every_byte(std::string bytes, const Places& places) {
  ModuleReader reader;
  const auto original = must(identities(reader, bytes));
  // NOLINTNEXTLINE(cert-msc*,bugprone-random-generator-seed): a failure must come again
  std::mt19937 random(20260102);
  size_t survivors = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    const auto change =
        static_cast<char>(random() % 2 == 0 ? 1U << random() % 8 : 1 + random() % 255);
    bytes[at] = static_cast<char>(bytes[at] ^ change);
    if (is_trusted(identities(reader, bytes), original)) {
      ++survivors;
      EXPECT_TRUE(places.allows(at)) << "still trusted after a change at offset " << at;
    }
    bytes[at] = static_cast<char>(bytes[at] ^ change);
  }
  return survivors;
}

TEST(Mutation, OfCubins) {
  for (const char* name : {"sm_35.cubin", "sm_90-lineinfo.cubin", "sm_100-lineinfo.cubin"}) {
    SCOPED_TRACE(name);
    const ElfEditor cubin(fixture(name));
    Places places(cubin.bytes.size());
    allow_in_cubin(cubin, 0, places);
    const bool has_debug_data = cubin.bytes.find(".debug_line") != std::string::npos;
    EXPECT_EQ(check_every_byte(cubin.bytes, places) > 0, has_debug_data);
  }
}

TEST(Mutation, OfCubinsUnderCode2) {
  for (const char* name : {"code2/asserts-7.cubin", "code2/local.cubin"}) {
    SCOPED_TRACE(name);
    const ElfEditor cubin(fixture(name));
    Places places(cubin.bytes.size());
    allow_in_cubin(cubin, 0, places);
    // A counter or a hash occurs several times, so it cannot change in only one byte.
    if (cubin.bytes.find("assertFile_0") != Bytes::npos) {
      const size_t start = cubin.bytes.find("/tmp/", cubin.section(".nv.global.init").sh_offset);
      places.allow(start, cubin.bytes.find('\0', start) - start);
    }
    EXPECT_GT(check_every_byte(cubin.bytes, places), 0);
  }
}

TEST(Mutation, OfAFatbin) {
  const ElfEditor cubin(fixture("sm_90.cubin"));
  const std::string bytes =
      fatbin({{.image = cubin.bytes, .options = "abc", .source_name = "a.cu"}});
  Places places(bytes.size());
  allow_in_cubin(cubin, bytes.find("\177ELF"), places);
  places.allow(bytes.find("a.cu"), 4);
  places.allow(16 + 0x28, 1);  // The debug flag.
  EXPECT_GT(check_every_byte(bytes, places), 0);
}

TEST(Mutation, OfPtx) {
  const std::string text = fixture("sm_90.ptx");
  Places places(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.compare(at, 2, "//") == 0) places.allow(at + 2, text.find('\n', at) - at - 2);
    if (isspace(text[at]) != 0) places.allow(at, 1);
  }
  EXPECT_GT(check_every_byte(text, places), 0);
}

}  // namespace
}  // namespace cuwarden::test
