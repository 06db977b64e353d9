#include "gpucode/ptx_text.h"
#include "support.h"

namespace cuwarden::test {
namespace {

std::string with_line(const std::string& line) {
  return replaced(ptx({"k"}), "ret;", line + "\nret;");
}

std::string with_debug_section(const std::string& body) {
  return ptx({"k"}) + ".section .debug_info\n{\n" + body + "\n}\n";
}

TEST(Ptx, ListsKernelsButNotFunctions) {
  const Image image = read(fixture("sm_90.ptx")).images.at(0);
  EXPECT_EQ(image.identity.arch, "sm_90");
  EXPECT_EQ(image.kernels.size(), 3);
  EXPECT_EQ(image.digest, sha256(fixture("sm_90.ptx")));
}

// Lines that need no change are copied in blocks of 16 bytes, whose edges may fall anywhere.
TEST(Ptx, StripsAlikeAtEveryOffset) {
  const std::string tail = "\nmov.b32 %r1, %r2;\nret;\n";
  for (size_t size = 1; size < 40; ++size) {
    const std::string head = "first;\n" + std::string(size, 'a');
    for (const char* dropped : {"", " ", "\t", "\r", "\n", "\n ", "// b", "\n.loc 1 2 3"})
      EXPECT_EQ(strip_ptx(fmt::format("{}{}{}", head, dropped, tail))->text, head + tail) << size;
  }
}

TEST(Ptx, DropsCommentsLineDirectivesAndDebugSections) {
  const Digest plain = code_of(ptx({"k"}));
  for (const std::string& text :
       {"// by hand\n/* and\nmore */ " + ptx({"k"}), replaced(ptx({"k"}), "\n", "\r\n"),
        replaced(ptx({"k"}), " ", " \t"), with_line("\t.loc\t1 2 3 // a.py:2"),
        with_line(".loc 1 2 3, function_name $L__info_string0+4, inlined_at 1 9 3"),
        ptx({"k"}) + ".file 1 \"C:\\src//a.cu\", 1700000000, 12\n",
        with_debug_section("$L__a:\n.b8 1,2\n.b32 $L__a-.debug_abbrev"),
        ptx({"k"}) + ".section .debug_macinfo { }"}) {
    EXPECT_EQ(code_of(text), plain) << text;
  }
}

TEST(Ptx, NoCodeCanHideBehindWhatIsDropped) {
  const std::vector<std::string> hiding = {
      with_line(".loc 1 2 3 CODE"),         with_line(".file 1 \"a\" CODE"),
      with_line(".pragma \"//\"; CODE"),    with_line(".pragma \"/*\"; CODE /* */"),
      with_line(R"(.pragma "\"//"; CODE)"), with_line("// comment\rCODE"),
      with_line("// comment\fCODE"),        with_line("/* comment *\\\n/ CODE /* */"),
      with_line("# 1 'a//' CODE"),          with_debug_section(".b8 1 } CODE {"),
      with_debug_section("CODE"),
  };
  for (const std::string& text : hiding) {
    EXPECT_NE(code_of(replaced(text, "CODE", "trap;")), code_of(replaced(text, "CODE", "exit;")))
        << text;
  }
}

TEST(Ptx, ACommentMayNotSwallowTheNextLine) {
  EXPECT_NE(code_of(with_line("// comment \\")), code_of(ptx({"k"})));
}

TEST(Ptx, ADebugSectionCountsOnceCodeRefersToIt) {
  const auto using_label = [](const char* data) {
    return code_of(replaced(with_debug_section(data), "ret;", "mov.u64 %rd, secret;\nret;"));
  };
  EXPECT_NE(using_label("secret:\n.b8 1"), using_label("secret:\n.b8 2"));
}

TEST(Ptx, MayStartWithAllThatTheAssemblerPassesOver) {
  for (const std::string start : {"#line 1 \"k\"\n", "# 1 \"k\" 1 3\n", " #  line 7 \"k\"\n// c\n",
                                  "/* c */\n#1 \"k\"\n#line 2 \"j\"\n", "\f", "\x1A"}) {
    const Image image = read(start + ptx({"k"})).images.at(0);
    EXPECT_EQ(image.kernels.size(), 1) << start;
    EXPECT_FALSE(image.canonical) << start;
  }
  for (const std::string start : {"#define A 1\n", "# a comment\n", "#line 1 \"k\" "})
    EXPECT_EQ(format_of(start + ptx({"k"})), Format::kOther) << start;
}

TEST(Ptx, RefusesEndlessBlocks) {
  std::string text = ptx({"k"});
  for (int i = 0; i < 1'100'000; ++i) text += "{}";
  EXPECT_THAT(error_of(ModuleReader().read(text)), HasSubstr("more than the limit"));
}

TEST(Ptx, RefusesWhatIsCutShort) {
  const std::string text = ptx({"k"});
  EXPECT_THAT(error_of(ModuleReader().read(text.substr(0, text.size() - 5))),
              HasSubstr("cut short"));
  EXPECT_THAT(error_of(ModuleReader().read(text + "/* open")), HasSubstr("cut short"));
  EXPECT_THAT(error_of(ModuleReader().read("hello")), HasSubstr("not a fatbin, a cubin or PTX"));
}

}  // namespace
}  // namespace cuwarden::test
