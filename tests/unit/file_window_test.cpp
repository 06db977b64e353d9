#include <zstd.h>

#include "gpucode/embedded.h"
#include "support.h"

namespace cuwarden::test {
namespace {

using Found = std::vector<std::pair<uint64_t, std::string>>;

std::string in_zstd_frame(const std::string& cubin) {
  std::string frame(ZSTD_compressBound(cubin.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), cubin.data(), cubin.size(), 1));
  return frame;
}

// The first window has `size` bytes, and the second all the rest.
Found search_in_two_windows(Bytes file, size_t size) {
  Found found;
  uint64_t start = 0;
  for (const size_t end : {size, file.size()}) {
    const FileWindow window{.bytes = file.substr(start, end - start),
                            .starts_file = start == 0,
                            .ends_file = end == file.size()};
    start += search_window(window, [&](const EmbeddedModule& module) {
               found.emplace_back(start + module.offset, module.stored);
             }).searched;
  }
  EXPECT_EQ(start, file.size());
  return found;
}

TEST(FileWindow, FindsEachModuleOnceWhereverItEnds) {
  const std::string gap(400'000, '\0');
  const std::string cubin = fixture("sm_90.cubin");
  const std::string large_fatbin = fatbin({{cubin}, {cubin + gap}, {cubin}});
  const std::string large_ptx =
      fixture("sm_90.ptx") + std::string(gap.size(), '\n') + ".func f() { ret; }\n";
  for (const std::string& module :
       {cubin, in_zstd_frame(cubin), fixture("sm_90.ptx"), large_fatbin, large_ptx}) {
    for (const std::string& before : {std::string(), gap}) {
      std::string file = before;
      file.append(module).append(gap);
      const Found expected = {{before.size(), module}};
      for (size_t size = 1; size < file.size(); size += std::max<size_t>(1999, module.size() / 20))
        ASSERT_TRUE(search_in_two_windows(file, size) == expected) << size << " of " << file.size();
    }
  }
}

TEST(FileWindow, TakesAModuleThatStartsBeforeTheLimitWhole) {
  const std::string module = fixture("sm_90.fatbin");
  const std::string file = "host" + module + module;
  const WindowSearch found =
      search_window({.bytes = file, .limit = 5}, [](const EmbeddedModule&) {});
  EXPECT_EQ(found.modules.size(), 1);
  EXPECT_EQ(found.searched, 4 + module.size());
}

}  // namespace
}  // namespace cuwarden::test
