#include "base/module_bytes.h"
#include "gpucode/embedded.h"
#include "support.h"

namespace cuwarden::test {
namespace {

constexpr size_t kFirstEntry = 16;

ImageIdentity identity_of(const Entry& entry) {
  return read(fatbin({entry})).images.at(0).identity;
}

std::string error_reading(Bytes bytes) {
  return error_of(ModuleReader().read(bytes));
}

TEST(Fatbin, HoldsWhatNvccWroteAsACubin) {
  const Module module = read(fixture("sm_90.fatbin"));
  ASSERT_EQ(module.images.size(), 2);
  EXPECT_EQ(module.images[0].digest, sha256(fixture("sm_90.cubin")));
  EXPECT_EQ(module.images[1].identity.kind, "ptx");
  EXPECT_EQ(module.images[1].identity.code, code_of(fixture("sm_90.ptx")));
}

TEST(Fatbin, CompressionSourceNameAndDebugFlagDoNotCount) {
  const std::string cubin = fixture("sm_90.cubin");
  const ImageIdentity raw = identity_of({cubin});
  EXPECT_EQ(identity_of({.image = cubin, .flags = 0x11 | Entry::kLz4}), raw);
  EXPECT_EQ(identity_of({.image = cubin, .flags = 0x13 | Entry::kZstd, .source_name = "a.cu"}),
            raw);
}

TEST(Fatbin, FlagsAndOptionsCount) {
  const Entry plain{.image = ptx({"k"}), .kind = 1};
  Entry other = plain;
  other.options = "-v  --generate-line-info ";
  EXPECT_EQ(identity_of(other), identity_of(plain));
  other.options = "--fmad=false";
  EXPECT_NE(identity_of(other), identity_of(plain));
  other = plain;
  other.flags |= 0x400;
  EXPECT_NE(identity_of(other), identity_of(plain));
}

TEST(Fatbin, OptionsMayNotRunIntoTheSourceName) {
  const Entry plain{.image = ptx({"k"}), .kind = 1, .options = "-O3"};
  std::string changed = replaced(fatbin({plain}), Bytes("-O3\0\0\0\0", 7), "-O3 -O0");
  const auto name_offset = static_cast<uint32_t>(changed.find(" -O0") - kFirstEntry);
  put(changed, kFirstEntry + 0x20, std::array<uint32_t, 2>{name_offset, 4});
  EXPECT_NE(read(changed).images.at(0).identity, identity_of(plain));
}

TEST(Fatbin, Cuda11sEmptyOptionsAreNoOptions) {
  std::string empty = fatbin({{.image = ptx({"k"}), .kind = 1, .options = "abc"}});
  empty.replace(kFirstEntry + 64, 16, 16, '\0');
  EXPECT_EQ(read(empty).images.at(0).identity, identity_of({.image = ptx({"k"}), .kind = 1}));
}

TEST(Fatbin, AnLz4MatchMustCopyWhatWasWritten) {
  // 16 literals, a match of 20 bytes, and 12 literals.
  const auto unpack = [](char distance) {
    const std::string block =
        "\xFF\1" + std::string(16, 'a') + distance + '\0' + "\1\xC0" + std::string(12, 'a');
    return error_of(Unpacker().unpack(Compression::kLz4, block, 48));
  };
  EXPECT_EQ(unpack(1), "no error");
  EXPECT_EQ(unpack(0), "its LZ4 data is damaged");
}

TEST(Fatbin, NamesSuffixes) {
  EXPECT_EQ(identity_of({.image = fixture("sm_90.cubin"), .flags = 0x100011}).arch, "sm_90a");
  EXPECT_EQ(identity_of({.image = fixture("sm_100.cubin"), .arch = 100, .flags = 0x200011}).arch,
            "sm_100f");
}

TEST(Fatbin, OpaqueEntriesAreHashedAsStored) {
  const Module module = read(fatbin(
      {{.image = "whatever", .kind = 8, .flags = 0x10011}, {.image = "whatever", .kind = 99}}));
  EXPECT_EQ(module.images.at(0).identity.kind, "nvvm");
  EXPECT_EQ(module.images.at(1).identity.kind, "kind_99");
  EXPECT_EQ(module.images.at(0).digest, sha256("whatever"));
  EXPECT_NE(identity_of({.image = "whatevez", .kind = 99}), module.images.at(1).identity);
}

TEST(Fatbin, BytesHiddenAfterAnImageCount) {
  const std::string cubin = fixture("sm_90.cubin");
  EXPECT_NE(identity_of({cubin + "stowaway"}), identity_of({cubin}));
  EXPECT_NE(identity_of({.image = ptx({"k"}) + '\0' + "stowaway", .kind = 1}),
            identity_of({.image = ptx({"k"}), .kind = 1}));
  EXPECT_THAT(
      error_reading(fatbin({{.image = cubin, .flags = Entry::kZstd, .after_packed = zstd("")}})),
      HasSubstr("zstd data is damaged"));
}

TEST(Fatbin, RefusesWhatDoesNotFit) {
  const std::string good = fatbin({{.image = fixture("sm_90.cubin"), .flags = Entry::kLz4}});
  const auto with = [&](size_t offset, auto value) {
    std::string bad = good;
    put(bad, kFirstEntry + offset, value);
    return error_reading(bad);
  };
  EXPECT_THAT(with(0x04, uint32_t{8}), HasSubstr("does not fit"));
  EXPECT_THAT(with(0x08, UINT64_MAX), HasSubstr("does not fit"));
  EXPECT_THAT(with(0x10, UINT32_MAX), HasSubstr("larger than its payload"));
  EXPECT_THAT(with(0x38, uint64_t{100}), HasSubstr("LZ4 data is damaged"));
  EXPECT_THAT(with(0x38, uint64_t{2} << 30), HasSubstr("limit of 1024 MiB"));
  EXPECT_THAT(with(0x38, UINT64_MAX), HasSubstr("limit of 4096 MiB"));
  EXPECT_THAT(error_reading(fatbin({{"not an ELF file"}})), HasSubstr("not a cubin"));
}

TEST(Extent, FindsTheEndOfEachFormatAndNoticesEveryTruncation) {
  for (const char* name : {"sm_35.cubin", "sm_100.cubin", "sm_90.fatbin"}) {
    const std::string module = fixture(name);
    EXPECT_EQ(must(leading_module(module + "more")).size(), module.size()) << name;
    for (size_t size = 4; size < module.size(); size += 7) {
      ASSERT_FALSE(leading_module(module.substr(0, size))) << name << " cut at " << size;
    }
  }
  EXPECT_EQ(must(leading_module(Bytes("text\0more", 9))), "text");
}

TEST(Embedded, GivesUpOnEndlessLookAlikesAndSaysSo) {
  std::string look_alike = fatbin({{"eight..."}});
  put(look_alike, kFirstEntry + 8, uint64_t{999});
  std::string file = "host";
  for (int i = 0; i < 600; ++i) file += look_alike;
  const auto found = find_modules(file);
  ASSERT_EQ(found.size(), 1);
  EXPECT_THAT(found[0].fault, HasSubstr("the search stopped"));
}

TEST(Embedded, FindsUnusualPtxInPrograms) {
  for (const std::string& text :
       {replaced(ptx({"k"}), "sm_90", "compute_90"), ptx({"k"}) + "# 5 \"a\"\n"}) {
    EXPECT_EQ(find_modules(std::string("!<arch>\n\0", 9) + text + '\0').size(), 1) << text;
  }
}

TEST(Embedded, FindsEveryFormAmongOtherData) {
  const std::string noise = std::string("\x50\xED\x55\xBA\x01\x00\x10\x00\x40\0\0\0\0\0\0\0", 16) +
                            "\x7F" + "ELF .version %d" + '\0' + zstd("no cubin") +
                            std::string(99, '\1');
  const std::vector<std::string> modules = {fixture("sm_90.fatbin"), fixture("sm_35.cubin"),
                                            fixture("sm_90.ptx"), fixture("sm_100.cubin")};
  const std::string file = "host" + noise + modules[0] + noise + modules[1] + noise + modules[2] +
                           '\0' + zstd(modules[3]) + noise;
  Unpacker unpacker;
  std::vector<std::string> found;
  for (const EmbeddedModule& module : find_modules(file))
    found.emplace_back(must(module.unpack(unpacker)));
  EXPECT_TRUE(found == modules) << found.size();
}

}  // namespace
}  // namespace cuwarden::test
