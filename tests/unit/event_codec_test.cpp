#include "model/event_codec.h"

#include "support.h"

namespace cuwarden::test {
namespace {

std::optional<Event> decoded(const std::string& line) {
  JsonDocument document;
  auto event = decode_event(must(document.parse(line)));
  must(document.check());
  return event;
}

TEST(EventCodec, LosesNoFieldOfAnyType) {
  const std::vector<std::string> many(40, "kernel");
  const Process process{7,
                        now(),
                        "/usr/bin/python3",
                        1000,
                        {"c0ffee", "trainer", "train:3", "sha256:00", true},
                        Pod{"research", "train-0", "1234", "Job/train"},
                        "/kubepods/pod1234",
                        "root",
                        {},
                        {},
                        SlurmJob{"42", "batch", "alice", "physics", "gpu"}};
  const ModuleFacts module{sha256("module"), Format::kCubin, 99,
                           Origin::kMapping, "/lib/a.so",    Provenance::kVolume};
  const Holding holder{"stock", sha256("stock"), "torch", "2.6.0"};
  const Examination found{"why not", many, 5, {{"kernel", "sign"}}, holder, "/lib/c.so", true, 2};
  const Verdict verdict{VerdictKind::kModified,
                        "why",
                        "train",
                        sha256("baseline"),
                        many,
                        {{"kernel", "sign"}},
                        sha256("generator"),
                        "triton",
                        sha256("nearest"),
                        "/lib/b.so",
                        {many, {"new"}, many},
                        {},
                        "stock",
                        true,
                        holder};
  for (const EventBody& body :
       std::vector<EventBody>{LoadEvent{3,
                                        "cuModuleLoad",
                                        process,
                                        module,
                                        verdict,
                                        Action::kKilled,
                                        "/lib/c.so",
                                        4,
                                        {"base", "train"},
                                        true},
                              LoadEvent{}, FileEvent{module, 64, "torch", "2.6.0", verdict},
                              Gap{GapKind::kUndeclared, "why", process, "/a", 0, "train", module, 3,
                                  "cuModuleLoad", Action::kKilled, 4, found},
                              Gap{.kind = GapKind::kLost, .count = 12},
                              Gap{.process = Process{.pod = process.pod},
                              .outage = Outage{Time(), now()},
                              .is_node_software = true},
                              Notice{"baseline", "refused", "why", "/a", "train", true}}) {
    const std::string line = encode_event({"node", "run", 5, now(), body, EventLevel::kFirst});
    EXPECT_EQ(encode_event(must(decoded(line))), line);
  }
}

TEST(EventCodec, PassesOverATypeOfALaterRelease) {
  EXPECT_FALSE(decoded(R"({"schema":1,"type":"launch"})"));
}

}  // namespace
}  // namespace cuwarden::test
