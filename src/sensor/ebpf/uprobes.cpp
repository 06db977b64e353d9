#include "sensor/ebpf/uprobes.h"

#include <bpf/bpf.h>
#include <linux/perf_event.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "base/text.h"

namespace cuwarden {
namespace {

// The start of bpf_attr, for BPF_LINK_CREATE.
struct MultiLink {
  uint32_t program = 0;
  uint32_t target = 0;
  uint32_t attach_type = kMultiLinkAttachType;
  uint32_t flags = 0;
  const char* path = nullptr;
  const uint64_t* offsets = nullptr;
  const uint64_t* counter_offsets = nullptr;
  const uint64_t* cookies = nullptr;
  uint32_t count = 0;
  uint32_t probe_flags = 0;
};

FileDescriptor link_all(int program, const Uprobes& probes) {
  const MultiLink link{.program = static_cast<uint32_t>(program),
                       .path = probes.path.c_str(),
                       .offsets = probes.offsets.data(),
                       .cookies = probes.cookies.data(),
                       .count = static_cast<uint32_t>(probes.offsets.size())};
  return FileDescriptor(static_cast<int>(syscall(SYS_bpf, BPF_LINK_CREATE, &link, sizeof link)));
}

Result<FileDescriptor> link_one(int program, const Uprobes& probes, size_t index) {
  const std::string type = TRY(read_file("/sys/bus/event_source/devices/uprobe/type", 1 << 16)
                                   .about("this kernel has no uprobes"));
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = parse_number<uint32_t>(type.substr(0, type.find('\n'))).value_or(0);
  event.uprobe_path = reinterpret_cast<uintptr_t>(probes.path.c_str());
  event.probe_offset = probes.offsets.at(index);
  // The program runs on every CPU, whichever one is named here.
  const FileDescriptor probe(
      static_cast<int>(syscall(SYS_perf_event_open, &event, -1, 0, -1, PERF_FLAG_FD_CLOEXEC)));
  bpf_link_create_opts options{};
  options.sz = sizeof options;
  options.perf_event.bpf_cookie = probes.cookies.at(index);
  FileDescriptor link(probe ? bpf_link_create(program, probe.get(), BPF_PERF_EVENT, &options) : -1);
  if (!link) return system_error("the kernel refused a probe");
  return link;
}

// A kernel that knows these links gets as far as objecting to a folder.
bool try_multi_link() {
  const std::array<bpf_insn, 2> nothing = {{{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{};
  options.sz = sizeof options;
  options.expected_attach_type = static_cast<bpf_attach_type>(kMultiLinkAttachType);
  const FileDescriptor program(bpf_prog_load(BPF_PROG_TYPE_KPROBE, nullptr, "GPL", nothing.data(),
                                             nothing.size(), &options));
  return program && !link_all(program.get(), {"/", {0}, {0}}) && errno == EBADF;
}

}  // namespace

bool has_multi_links() {
  static const bool kHasThem = getenv("CUWARDEN_PERF_UPROBES") == nullptr && try_multi_link();
  return kHasThem;
}

Result<Attachment> attach_uprobes(int program, const Uprobes& probes) {
  Attachment links;
  if (has_multi_links()) {
    if (!links.emplace_back(link_all(program, probes))) {
      return system_error("the kernel refused a probe");
    }
    return links;
  }
  for (size_t i = 0; i < probes.offsets.size(); ++i) {
    links.push_back(TRY(link_one(program, probes, i)));
  }
  return links;
}

}  // namespace cuwarden
