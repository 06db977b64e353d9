/* Takes the caller's stack, where that tells PyTorch's own operators from a user's source. */
#pragma once

#include "sensor/ebpf/programs/copy.h"
#include "sensor/ebpf/programs/mappings.h"

CW_INLINE int is_torch_library(struct file* file) {
  const char wanted[] = CW_TORCH_LIBRARY;
  char name[sizeof wanted] = {};
  bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
  int differences = 0;
#pragma unroll
  for (unsigned i = 0; i < sizeof wanted; ++i) differences |= name[i] ^ wanted[i];
  return !differences;
}

/* `code` holds the return address. Gives whether a record was sent. */
VERIFIED_ALONE int send_stack(const struct region* code, const struct cw_call_registers* registers,
                              __u64 load_id) {
  if (!code || !registers || !is_torch_library((void*)code->file)) return 0;
  /* The outer frames lie idle while a kernel is compiled, and NUMA balancing may have unmapped
   * them. */
  make_resident(registers->stack_pointer, CW_STACK_SIZE);
  struct cw_stack_record* record = RESERVE(sizeof *record);
  if (!record) return 0;
  record->kind = CW_RECORD_STACK;
  record->size = 0;
  record->load_id = load_id;
  record->registers = *registers;
  /* The stack may end sooner. */
#pragma unroll
  for (unsigned at = 0; at < CW_STACK_SIZE; at += CW_STACK_STEP) {
    const void* part = (void*)(registers->stack_pointer + at);
    if (bpf_probe_read_user(record->memory + at, CW_STACK_STEP, part)) break;
    record->size = at + CW_STACK_STEP;
  }
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return 1;
}
