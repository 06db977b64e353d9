#include "sensor/ebpf/ring.h"

#include <linux/bpf.h>
#include <sys/epoll.h>
#include <sys/mman.h>

#include <thread>

#include "platform/processor.h"

namespace cuwarden {
namespace {

using std::chrono::milliseconds;

// Loads come in bursts. Polling through one spares each caller the cost of a wake-up.
constexpr milliseconds kBurstGap(50);
constexpr milliseconds kBurstPoll(1);
constexpr milliseconds kSlowPoll(20);
// At most 4 MiB, before the next records get their turn.
constexpr unsigned kMaxMovesAtOnce = 16;

}  // namespace

Result<std::unique_ptr<Ring>> Ring::open(Probes& probes) {
  std::unique_ptr<Ring> ring(new Ring(probes.shared()));
  void* freed = mmap(nullptr, kPageSize, PROT_READ | PROT_WRITE, MAP_SHARED, probes.ring(), 0);
  if (freed == MAP_FAILED) return system_error("cannot map the ring buffer");
  ring->freed_ = static_cast<unsigned long*>(freed);
  void* data = mmap(nullptr, ring->mapped_size(), PROT_READ, MAP_SHARED, probes.ring(), kPageSize);
  if (data == MAP_FAILED) return system_error("cannot map the ring buffer");
  ring->mapping_ = static_cast<char*>(data);
  ring->wakeups_ = FileDescriptor(epoll_create1(EPOLL_CLOEXEC));
  // By edge, as the kernel takes pinned records for unread.
  epoll_event interest{EPOLLIN | EPOLLET, {}};
  if (epoll_ctl(ring->wakeups_.get(), EPOLL_CTL_ADD, probes.ring(), &interest) != 0) {
    return system_error("cannot watch the ring buffer");
  }
  return ring;
}

Ring::~Ring() {
  if (freed_ != nullptr) munmap(freed_, kPageSize);
  if (mapping_ != nullptr) munmap(mapping_, mapped_size());
}

// A page with the writers' position, the data, and its start again for a record that wraps around.
size_t Ring::mapped_size() const {
  return kPageSize + size_ + CW_MAX_PIECE_SIZE + kPageSize;
}

uint64_t Ring::written() const {
  return __atomic_load_n(reinterpret_cast<const unsigned long*>(mapping_), __ATOMIC_ACQUIRE);
}

std::optional<Bytes> Ring::next() {
  while (read_ < written()) {
    const char* start = mapping_ + kPageSize + (read_ & (size_ - 1));
    const uint32_t header =
        __atomic_load_n(reinterpret_cast<const uint32_t*>(start), __ATOMIC_ACQUIRE);
    if ((header & BPF_RINGBUF_BUSY_BIT) != 0) break;
    const uint32_t size = header & ~uint32_t{BPF_RINGBUF_DISCARD_BIT};
    last_record_ = std::exchange(read_, read_ + (BPF_RINGBUF_HDR_SZ + size + 7) / 8 * uint64_t{8});
    has_more_ = size == header;
    if (has_more_) return Bytes(start + BPF_RINGBUF_HDR_SZ, size);
  }
  has_more_ = false;
  return std::nullopt;
}

void Ring::pin(const std::shared_ptr<ModuleCopy>& copy) {
  pins_.push_back({last_record_, copy});
}

void Ring::free_what_is_done() {
  is_moving_ = false;
  unsigned moves = 0;
  for (; !pins_.empty(); pins_.pop_front()) {
    const std::shared_ptr<ModuleCopy> copy = pins_.front().copy.lock();
    if (!copy) continue;
    // One slow cgroup must not keep all that the others have finished with.
    const bool is_in_way = read_ - pins_.front().position > atomically(shared_.waiting) + size_ / 8;
    while (is_in_way && copy->is_in_ring() && !is_moving_ && copy->move_piece_out_of_ring()) {
      is_moving_ = ++moves == kMaxMovesAtOnce;
    }
    if (is_moving_ || copy->is_in_ring()) break;
  }
  __atomic_store_n(freed_, pins_.empty() ? read_ : pins_.front().position, __ATOMIC_RELEASE);
}

void Ring::wait(milliseconds limit) {
  if (has_more_ || is_moving_) return;
  const Clock::time_point now = Clock::now();
  if (std::exchange(read_at_last_wait_, read_) != read_) last_activity_ = now;
  if (now - last_activity_ > kBurstGap) {
    atomically(shared_.wants_wakeup) = 1;
    if (read_ == written()) {
      epoll_event event{};
      epoll_wait(wakeups_.get(), &event, 1,
                 static_cast<int>((pins_.empty() ? limit : std::min(limit, kSlowPoll)).count()));
      return;
    }
  }
  std::this_thread::sleep_for(kBurstPoll);
}

}  // namespace cuwarden
