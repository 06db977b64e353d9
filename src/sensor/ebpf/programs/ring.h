#pragma once

/* The way to the agent, and each cgroup's share of it. */

#include "sensor/ebpf/programs/linux_types.h"
#include "sensor/ebpf/records.h"

/* A function that is not static is verified once, whatever calls it. The verifier then wants its
 * pointers checked. */
#define VERIFIED_ALONE __noinline

struct cw_shared shared;

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 20);
} ring SEC(".maps");

/* Memory of the caller's thread, for what the stack cannot hold. */
#define THREAD_SCRATCH(name, contents)       \
  struct {                                   \
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE); \
    __uint(map_flags, BPF_F_NO_PREALLOC);    \
    __type(key, int);                        \
    __type(value, contents);                 \
  } name SEC(".maps")
#define SCRATCH_OF(name) \
  bpf_task_storage_get(&(name), bpf_get_current_task_btf(), 0, BPF_LOCAL_STORAGE_GET_F_CREATE)

CW_INLINE __u64 new_id(void) {
  return __sync_fetch_and_add(&shared.last_id, 1) + 1;
}

/* The last part of the ring is kept for saying that a module was given up. */
CW_INLINE int ring_has_room(__u64 size) {
  return bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + size <
         shared.capacity - shared.capacity / 32;
}

#define RESERVE(size) (ring_has_room(size) ? bpf_ringbuf_reserve(&ring, size, 0) : 0)

/* A wake-up costs the caller more than a small module does, so a busy agent polls instead. */
CW_INLINE __u64 wakeup_flag(void) {
  if (!shared.wants_wakeup) return BPF_RB_NO_WAKEUP;
  shared.wants_wakeup = 0;
  return BPF_RB_FORCE_WAKEUP;
}

CW_INLINE struct cw_account* account_at(__u64 index) {
  __u64 bounded = index;
  barrier_var(bounded);
  return &shared.accounts[bounded & (CW_ACCOUNTS - 1)];
}

CW_INLINE void refund(__u16 account, __u64 size) {
  __sync_fetch_and_sub(&account_at(account)->waiting, size);
  __sync_fetch_and_sub(&shared.waiting, size);
}

CW_INLINE int charge(__u16 account, __u64 size) {
  struct cw_account* own = account_at(account);
  if (!cw_has_room(shared.capacity, own->waiting, shared.waiting, size)) return 0;
  __sync_fetch_and_add(&own->waiting, size);
  __sync_fetch_and_add(&shared.waiting, size);
  return 1;
}

CW_INLINE void count_as_lost(const struct cw_module_record* module) {
  struct cw_account* account = account_at(module->account);
  if (module->process) account->last_loser = module->process;
  if (cw_is_too_large(shared.capacity, module->charge)) {
    __sync_fetch_and_add(&account->lost[CW_LOSS_TOO_LARGE], 1);
  } else {
    __sync_fetch_and_add(&account->lost[CW_LOSS_NO_ROOM], 1);
  }
  __sync_fetch_and_add(&shared.lost, 1);
}

/* Reading fails for a thread that must die, through no fault of its module. */
CW_INLINE int is_dying(void) {
  const struct task_struct* task = bpf_get_current_task_btf();
  return (task->pending.signal.sig[0] & SIGKILL_BIT) != 0;
}

/* Once this has succeeded, it is the agent that answers for the module. */
VERIFIED_ALONE int start_module(struct cw_module_record* module) {
  if (!module || (module->fault && is_dying())) return 0;
  module->id = module->repeats ? 0 : new_id();
  const int is_copied = !module->repeats && !module->is_left_in_file && !module->is_hashed;
  module->charge += CW_MODULE_OVERHEAD + (is_copied ? module->size : 0);
  if (module->process && charge(module->account, module->charge)) {
    if (ring_has_room(sizeof *module) &&
        !bpf_ringbuf_output(&ring, module, sizeof *module, wakeup_flag())) {
      return 1;
    }
    refund(module->account, module->charge);
  }
  count_as_lost(module);
  return 0;
}
