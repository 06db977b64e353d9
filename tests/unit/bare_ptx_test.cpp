#include "base/text.h"
#include "gpucode/embedded.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using namespace std::string_literals;
using Texts = std::vector<std::string>;

std::string program_with(const std::string& data) {
  return "!<arch>\n\0"s + data + "\0more"s;
}

Texts texts_in(const std::string& file) {
  Texts texts;
  for (const EmbeddedModule& module : find_modules(file)) texts.emplace_back(module.stored);
  return texts;
}

// What compilers and people write, each with another start or end.
Texts sample_texts() {
  const std::string plain = ptx({"k"});
  return {plain,
          fixture("sm_90.ptx"),
          fixture("sm_90-lineinfo.ptx"),
          fixture("sm_80-debug.ptx"),
          "/* It needs .version 7.0\n */\n// and a } too\n" + plain + "\n\r\n\n",
          "// .version 7.0\n// .target sm_80\n" + plain,
          plain.substr(0, plain.rfind('}') + 1),
          plain + "\t.file\t1 \"/a;}/.version 1.cu\"\n",
          plain + ".file 1 \"a.cu\", 1700000000, 512\n\t.section\t.debug_macinfo\t{\t}\n",
          plain + ".global .u32 table[2][1] = {{1}, {2}};\n.extern .func (.param .b32 r) f();\n",
          plain + ".entry late() .pragma \"nounroll\"; { ret; } // the last\n",
          plain + "\f\x1A# 5 \"a.cu\"\n.entry late() { ret; }\n"};
}

TEST(BarePtx, TextsThatLieBackToBackAreFoundOneByOne) {
  for (const std::string& first : sample_texts()) {
    for (const std::string& second : sample_texts()) {
      const Texts texts = {first, second, first};
      EXPECT_TRUE(texts_in(program_with(join(texts, ""))) == texts)
          << first.substr(first.size() - 30) << "\nbefore\n"
          << second.substr(0, 30);
    }
  }
}

TEST(BarePtx, ATextEndsBeforeMessagesAndData) {
  for (const std::string& text : sample_texts()) {
    for (const std::string data :
         {"kernel name is not known", " is not an .entry point", "/home/a/.local/core.rs", "/*.txt",
          ".cargo/registry", ".version mismatch", ".file not found", "{\"key\": 1}", "; and so",
          "#1 failed", "\"quoted\"", "\x01\xFF\x80", "\f\x02"}) {
      EXPECT_THAT(texts_in(program_with(text + data)), ElementsAre(text)) << data;
    }
  }
}

TEST(BarePtx, TheIndentThatEndsARawStringBelongsToIt) {
  const std::string text = "\n    " + ptx({"k"}) + "    ";
  EXPECT_THAT(texts_in(program_with(text + "@f\xBA\xF9")), ElementsAre(text));
}

TEST(BarePtx, MessagesHideNoTextThatFollowsThem) {
  const std::string text = fixture("sm_90.ptx");
  for (const std::string message :
       {"failed", "bad .version", "needs .version 8.0 or so", "see https://a.example\nor not",
        ".version 7.0\n.target sm_80\n"}) {
    EXPECT_THAT(texts_in(program_with(join(Texts{text, message, text}, "\x01"))),
                ElementsAre(text, text))
        << message;
  }
  EXPECT_THAT(texts_in(program_with(text + "no such kernel" + text)), ElementsAre(text, text));
  const std::string cut_short = ".version 7.0\n.target sm_80\n.entry cut() {";
  EXPECT_THAT(texts_in(program_with(cut_short + ptx({"k"}))), ElementsAre(ptx({"k"})));
}

TEST(BarePtx, AModuleThatFollowsATextIsFound) {
  const Texts modules = {ptx({"k"}), fixture("sm_90.fatbin")};
  EXPECT_TRUE(texts_in(program_with(modules[0] + modules[1])) == modules);
}

TEST(BarePtx, ATextThatEndsWithItsNulOrItsFileIsTakenWhole) {
  for (const std::string& sample : sample_texts()) {
    for (const std::string ending : {"", "  \t", "\n// the end", "\n/* the end */ "}) {
      const std::string text = sample + ending;
      EXPECT_THAT(texts_in(program_with(text)), ElementsAre(text));
      EXPECT_THAT(texts_in(text), ElementsAre(text));
    }
  }
  const std::string file = ptx({"k"}) + "and a remark";
  EXPECT_THAT(texts_in(file), ElementsAre(file));
}

TEST(BarePtx, CodeAfterAnUnknownStatementIsNotCutOff) {
  for (const std::string unknown : {".future 1\n", "#pragma once\n", "@@DWARF .byte 1\n"}) {
    const std::string text = ptx({"k"}) + unknown + ".entry stowaway() { ret; }\n";
    EXPECT_THAT(texts_in(program_with(text)), ElementsAre(text));
  }
  for (const char* odd : {".version /**/", ".version\t\n"}) {
    const std::string text = replaced(ptx({"k"}), ".version", odd);
    EXPECT_THAT(texts_in(program_with(text)), ElementsAre(text));
  }
}

TEST(BarePtx, TextsInAFileOfDataAreSplitUnlessTheyAreQuoted) {
  const Texts texts = {ptx({"one"}), ptx({"two"})};
  EXPECT_EQ(texts_in("pack\x01" + texts[0] + texts[1] + "\x01"), texts);
  EXPECT_THAT(texts_in("ptx = '''\n" + texts[0] + "'''\n"), IsEmpty());
}

}  // namespace
}  // namespace cuwarden::test
