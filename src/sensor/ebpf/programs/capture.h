#pragma once

/* Copies or hashes one module, or refers to its place in a file or to an earlier copy of that. */

#include "sensor/ebpf/programs/hash.h"
#include "sensor/ebpf/programs/stack.h"

/* A file's id stands for its contents, and for the cgroup, the user and the epoch. */
struct copy_key {
  __u64 file, offset;
};

struct earlier_copy {
  __u64 module;
  __u32 size;
  __u32 span; /* with the NUL of text */
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 65536);
  __type(key, struct copy_key);
  __type(value, struct earlier_copy);
} earlier_copies SEC(".maps");

CW_INLINE void find_origin(struct cw_module_record* module, struct region* region,
                           struct cw_call_registers* registers) {
  find_region(module->address, region);
  if (region->lookup == CW_LOOKUP_FOUND) {
    module->origin = CW_ORIGIN_MAPPING;
    find_mapped_file(region, &module->file);
  } else if (region->lookup != CW_LOOKUP_BUSY) {
    module->origin = CW_ORIGIN_MEMORY;
    /* At a function's first instruction, the return address is on top of the stack. */
    __u64 return_address = 0;
    (void)READ_USER(return_address, registers->stack_pointer);
    find_region(return_address, region);
    if (region->lookup != CW_LOOKUP_FOUND) return;
    find_mapped_file(region, &module->caller);
    registers->return_offset = region->offset + return_address - region->start;
    if (send_stack(region, registers, module->load_id)) module->charge = CW_STACK_SIZE;
  }
}

/* A buffer in .bss can start in the last page of its program's file. */
VERIFIED_ALONE int check_origin_of_end(struct cw_module_record* module, __u64 file) {
  if (!module) return 0;
  struct region region = {};
  find_region(module->address + module->size - 1, &region);
  if (region.lookup == CW_LOOKUP_BUSY || region.file == file) return 0;
  module->origin = CW_ORIGIN_MEMORY;
  module->file = 0;
  return 0;
}

CW_INLINE void remember_copy(const struct copy_key* key, const struct cw_module_record* module,
                             __u32 span) {
  const struct earlier_copy copy = {module->id, module->size, span};
  bpf_map_update_elem(&earlier_copies, key, &copy, BPF_ANY);
}

CW_INLINE int repeat_earlier_copy(struct cw_module_record* module, const struct copy_key* key,
                                  __u64 room) {
  const struct earlier_copy* earlier = bpf_map_lookup_elem(&earlier_copies, key);
  if (!earlier || earlier->span > room) return 0;
  module->repeats = earlier->module;
  module->size = earlier->size;
  module->offset = key->offset;
  module->fault = module->may_be_repeated = 0;
  start_module(module);
  return 1;
}

/* A job can load faster than the agent hashes. A copy is the safer, as a file or a buffer can be
 * gone by its turn, but copies must leave room for the records of the rest. What could never be
 * copied stays lost, so that the ring's size also bounds one module. */
VERIFIED_ALONE int avoid_copy_if_crowded(struct cw_module_record* module) {
  if (!module || module->fault || !module->size) return 0;
  const __u64 size = module->size, own = account_at(module->account)->waiting;
  /* The ring also holds what nobody is charged for: discarded pieces, and finished ones that lie
   * behind a slow one. */
  const __u64 filled = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) + shared.promised;
  /* Files give way early: cuBLASLt unpacks 66 MB just after PyTorch has loaded all of its own. */
  const __u64 limit = shared.capacity / 8 * (module->may_be_repeated ? 4 : 7);
  if (cw_is_too_large(shared.capacity, size)) return 0;
  if (cw_has_room(limit, own, shared.waiting, size) && filled + size <= limit) return 0;
  module->is_left_in_file = module->may_be_repeated;
  /* Only a copy outlasts the call, so a cgroup that has little waiting may use the reserve. */
  module->is_hashed = !module->may_be_repeated && size > CW_MODULE_OVERHEAD &&
                      own + size > shared.capacity / 256 && (own || filled > limit / 16);
  return 0;
}

VERIFIED_ALONE int capture_module(struct cw_module_record* module,
                                  struct cw_call_registers* registers) {
  if (!module || !registers) return 0;
  module->fault = module->size = module->origin = module->charge = module->is_hashed = 0;
  module->file = module->caller = module->repeats = module->is_left_in_file = 0;
  struct region region = {};
  find_origin(module, &region, registers);
  const struct copy_key key = {module->file, region.offset + module->address - region.start};
  const __u64 room = region.end - module->address;
  const int is_stable = module->file && region.is_stable &&
                        region.change_time + SETTLING_TIME < shared.boot_time + module->time;

  if (is_stable && repeat_earlier_copy(module, &key, room)) return 0;
  measure(module);
  /* Others may have waited for the same page as measuring did. */
  if (is_stable && repeat_earlier_copy(module, &key, room)) return 0;
  const int is_text = !module->size;
  if (module->file && module->size > room) check_origin_of_end(module, region.file);
  module->may_be_repeated = is_stable && !module->fault && module->size <= room;
  avoid_copy_if_crowded(module);
  if (module->origin == CW_ORIGIN_MAPPING) module->offset = key.offset;
  if (!start_module(module) || module->fault) return 0;
  /* Before the copy, because the ranks of a job load the same modules at the same time. */
  if (module->may_be_repeated && !is_text) remember_copy(&key, module, module->size);
  if (module->is_left_in_file) return 0;
  if (module->is_hashed) return hash_module(module);
  const int is_whole = copy_module(module);
  if (!module->may_be_repeated) return 0;
  if (!is_whole) bpf_map_delete_elem(&earlier_copies, &key);
  if (is_whole && is_text && module->size < room) remember_copy(&key, module, module->size + 1);
  return 0;
}
