#include "sensor/ebpf/assembler.h"

#include "support.h"

namespace cuwarden::test {
namespace {

TEST(Assembler, GivesUpOnACopyOnlyAfterAWholeRoundWithoutAPiece) {
  std::vector<Capture> finished;
  uint64_t refunded = 0;
  Assembler assembler({[&](Capture capture) { finished.push_back(std::move(capture)); },
                       [](const auto&) {}, [&](uint16_t, uint64_t charge) { refunded += charge; }});
  assembler.take(bytes_of(cw_process_record{.kind = CW_RECORD_PROCESS, .id = 1}));
  assembler.take(bytes_of(cw_module_record{.kind = CW_RECORD_MODULE, .id = 2, .process = 1}));
  const std::string piece =
      std::string(bytes_of(cw_piece_record{CW_RECORD_PIECE, 1, 2, 1024, 0, CW_PIECE_MORE})) + "x";

  assembler.give_up_on_stalled();
  assembler.take(piece);
  assembler.give_up_on_stalled();
  EXPECT_TRUE(finished.empty());

  assembler.give_up_on_stalled();
  ASSERT_EQ(finished.size(), 1);
  EXPECT_TRUE(finished.front().loss);

  assembler.take(piece);
  EXPECT_EQ(finished.size(), 1);
  EXPECT_EQ(refunded, 1024);
}

}  // namespace
}  // namespace cuwarden::test
