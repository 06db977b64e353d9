#include "gpucode/anonymous_names.h"
#include "gpucode/demangle.h"
#include "support.h"

namespace cuwarden::test {
namespace {

bool is_canonical(const ElfEditor& cubin) {
  return read(cubin.bytes).images.at(0).canonical;
}

ElfEditor with_line_info() {
  return ElfEditor(fixture("sm_90-lineinfo.cubin"));
}

TEST(Cubin, ListsKernelsOfBothAbis) {
  for (const std::string arch : {"sm_35", "sm_90", "sm_100"}) {
    const Image image = read(fixture(arch + ".cubin")).images.at(0);
    std::set<std::string> names;
    for (const Kernel& kernel : image.kernels) names.insert(demangle(kernel.name));
    EXPECT_EQ(image.identity.arch, arch);
    EXPECT_TRUE(image.canonical);
    EXPECT_THAT(names,
                ElementsAre("(anonymous namespace)::reverse(int*)", "expose(void**)", "scale"));
  }
}

TEST(Cubin, AKernelsDigestIsThatOfItsText) {
  const ElfEditor cubin(fixture("sm_90.cubin"));
  const Elf64_Shdr text = cubin.section(".text.scale");
  std::map<std::string, Digest> digests;
  const Module module = read(cubin.bytes);
  for (const Kernel& kernel : module.images.at(0).kernels) digests[kernel.name] = kernel.digest;
  EXPECT_EQ(digests.at("scale"), sha256(cubin.bytes.substr(text.sh_offset, text.sh_size)));
}

TEST(CodeDigest, IgnoresLineInfoAndTheBuildFolder) {
  for (const std::string arch : {"sm_90", "sm_100"}) {
    EXPECT_EQ(code_of(fixture(arch + ".cubin")), code_of(fixture(arch + "-lineinfo.cubin")));
  }
}

// Baselines in the field hold these digests. A change here needs a new scheme name.
TEST(CodeDigest, SchemeIsPinned) {
  EXPECT_EQ(digest_text(code_of(fixture("sm_35.cubin")), kCodeScheme),
            "code1:3a6c3892c268ddfd8b5723ef7707c70c9960e41269f7f922fdf42db6bb3d130e");
  EXPECT_EQ(digest_text(code_of(fixture("sm_100.cubin")), kCodeScheme),
            "code1:d7f39126826efe0e0885da55022742c44884a7a8dc8c07d61d06d689753399d9");
  EXPECT_EQ(digest_text(code_of(fixture("sm_90.ptx")), kCodeScheme),
            "code1:f8226a215162ea73dacfd6077da0db1be5889525dcf7e72a28d8816d00c01558");
}

TEST(CodeDigest, ADebugNameDoesNotMakeCodeInert) {
  for (const uint64_t flag : {SHF_ALLOC, SHF_EXECINSTR, SHF_WRITE}) {
    ElfEditor cubin = with_line_info().edit(".debug_line", [&](auto& s) { s.sh_flags |= flag; });
    const Digest before = code_of(cubin.bytes);
    EXPECT_NE(code_of(cubin.flip(".debug_line").bytes), before);
  }
}

TEST(CodeDigest, NothingKeptMayReferIntoDebugData) {
  const ElfEditor good = with_line_info();
  const size_t debug = good.index_of(".debug_line");
  const Elf64_Shdr debug_section = good.section(debug);
  ASSERT_TRUE(is_canonical(good));

  EXPECT_FALSE(
      is_canonical(with_line_info().edit(".nv.info.scale", [&](auto& s) { s.sh_info = debug; })));
  EXPECT_FALSE(is_canonical(with_line_info().edit(
      ".text.scale", [&](auto& s) { s.sh_offset = debug_section.sh_offset; })));

  ElfEditor symbol = good;
  const size_t kernel =
      good.section(".symtab").sh_offset + good.section(".text.scale").sh_info * sizeof(Elf64_Sym);
  put(symbol.bytes, kernel + offsetof(Elf64_Sym, st_shndx), static_cast<uint16_t>(debug));
  EXPECT_FALSE(is_canonical(symbol));

  ElfEditor segment = good;
  put(segment.bytes,
      good.header().e_phoff + 3 * sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_offset),
      debug_section.sh_offset);
  EXPECT_FALSE(is_canonical(segment));
}

TEST(CodeDigest, DebugRelocationsMayNotReachCode) {
  ElfEditor far = with_line_info();
  put(far.bytes, far.section(".rela.debug_line").sh_offset,
      far.section(".text.scale").sh_offset - far.section(".debug_line").sh_offset);
  EXPECT_FALSE(is_canonical(far));

  const size_t text = far.index_of(".text.scale");
  EXPECT_FALSE(
      is_canonical(with_line_info().edit(".rela.debug_line", [&](auto& s) { s.sh_info = text; })));
}

TEST(CodeDigest, AnInstructionsRelocationReachesSixteenBytes) {
  const auto is_canonical_with = [](uint32_t type, uint64_t room) {
    ElfEditor cubin = with_line_info();
    const size_t at = cubin.section(".rela.debug_line").sh_offset;
    put(cubin.bytes, at, cubin.section(".debug_line").sh_size - room);
    put(cubin.bytes, at + offsetof(Elf64_Rel, r_info), type);
    return is_canonical(cubin);
  };
  constexpr uint32_t kAddress = 2;
  constexpr uint32_t kWholeInstruction = 67;
  EXPECT_TRUE(is_canonical_with(kAddress, 8));
  EXPECT_TRUE(is_canonical_with(kWholeInstruction, 16));
  EXPECT_FALSE(is_canonical_with(kWholeInstruction, 15));
}

TEST(CodeDigest, AnUnknownSectionPinsTheNumbering) {
  const auto with_new_type = [](const char* name) {
    return code_of(
        ElfEditor(fixture(name)).edit(".nv.compat", [](auto& s) { s.sh_type = 0x700000F0; }).bytes);
  };
  EXPECT_NE(with_new_type("sm_90.cubin"), with_new_type("sm_90-lineinfo.cubin"));
}

TEST(Cubin, RefusesMalformedTables) {
  const auto error = [](const char* name, auto change) {
    return error_of(ModuleReader().read(with_line_info().edit(name, change).bytes));
  };
  EXPECT_THAT(error(".text.scale", [](auto& s) { s.sh_size = 1 << 20; }), HasSubstr("truncated"));
  EXPECT_THAT(error(".text.scale", [](auto& s) { s.sh_offset = UINT64_MAX; }), HasSubstr("limit"));
  EXPECT_THAT(error(".text.scale", [](auto& s) { s.sh_name = 1 << 20; }), HasSubstr("name"));
  EXPECT_THAT(error(".symtab", [](auto& s) { s.sh_link = 999; }), HasSubstr("table of names"));
}

TEST(AnonymousNames, AreStableWhateverTheirGeneratedPart) {
  EXPECT_EQ(stable_name("_ZN41_GLOBAL__N__ccf9fbfd_4_c_cu_1a697d47_38161hEPi"),
            "_ZN12_GLOBAL__N_11hEPi");
  EXPECT_EQ(stable_name("_ZN3__435_GLOBAL__N__66f03376_4_a_cu__Z2goPi1hE"),
            "_ZN3__412_GLOBAL__N_11hE");
  EXPECT_EQ(stable_name("__nv_static_24__66f03376_4_a_cu__Z2goPi__Z1sPi"), "_Z1sPi");
  EXPECT_EQ(stable_name("_ZN17_GLOBAL__N__miner1hE"), "_ZN17_GLOBAL__N__miner1hE");
}

TEST(AnonymousNames, TwoNamesNeverBecomeOne) {
  const auto name = [](const char* hash) {
    return "_ZN29_GLOBAL__N__" + std::string(hash) + "_4_b_cu_q1hE";
  };
  const Digest two = code_of(ptx({name("11111111"), name("22222222")}));
  EXPECT_EQ(code_of(ptx({name("33333333"), name("44444444")})), two);
  EXPECT_NE(code_of(ptx({name("33333333"), name("33333333")})), two);
}

TEST(Demangle, TakesLongNamesAndStopsAtExponentialOnes) {
  const std::string long_name(2400, 'k');
  EXPECT_EQ(demangle("_Z2400" + long_name + "v"), long_name + "()");
  std::string doubling = "_Z1f1A1BIS_S_E";
  for (const char last : std::string_view("123456789ABCDEFGHIJKLMNOPQRSTUVWXY")) {
    doubling += std::string("S0_IS") + last + "_S" + last + "_E";
  }
  EXPECT_EQ(demangle(doubling), doubling);

  // In a pack expansion it searches, and prints nothing meanwhile.
  std::string searching = "_Z1fDp1CI1A1BIS0_S0_E";
  for (const char last : std::string_view("23456789ABCDEFGHIJKLMNOPQRSTUVWXYZ")) {
    searching += std::string("S1_IS") + last + "_S" + last + "_E";
  }
  searching += "E";
  EXPECT_EQ(demangle(searching), searching);
  EXPECT_EQ(demangle("_Z1fv"), "f()");
}

}  // namespace
}  // namespace cuwarden::test
