#pragma once

/* Takes the path of a path-based load, with what the agent needs to open the same file. */

#include "sensor/ebpf/programs/copy.h"
#include "sensor/ebpf/programs/files.h"

#define MAX_DIGITS 7

/* Afresh each time, as a folder above it may have been renamed. */
VERIFIED_ALONE int announce_place(__u64 path_address, __u64* id) {
  if (!id) return 0;
  const struct place place = PLACE_OF((struct path*)path_address);
  const struct file_key key = key_of_file(place, 0, 0);
  struct dentry* dentry = place.dentry;
  *id = announce_file(&key, place, BPF_CORE_READ(dentry, d_inode));
  return 0;
}

/* Gives N for /proc/self/fd/N and /dev/fd/N, or else -1. */
VERIFIED_ALONE int descriptor_named_by(__u64 address) {
  const __u64 proc_se = 0x65732F636F72702F, self_fd = 0x2F64662F666C6573,
              dev_fd = 0x2F64662F7665642F;
  __u64 word = 0;
  if (!READ_USER(word, address) || (word != proc_se && word != dev_fd)) return -1;
  if (word == proc_se) {
    address += sizeof "/proc/" - 1;
    if (!READ_USER(word, address) || word != self_fd) return -1;
  }
  int number = 0;
  for (int i = 0; i < MAX_DIGITS; ++i) {
    unsigned char digit = 0;
    if (!READ_USER(digit, address + sizeof word + i) || !digit) break;
    number = number * 10 + (digit & 15);
  }
  return number;
}

CW_INLINE struct file* file_of(struct task_struct* task, int descriptor) {
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct file* file = 0;
  if (descriptor >= 0 && descriptor < BPF_CORE_READ(table, max_fds)) {
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + descriptor);
  }
  return file;
}

VERIFIED_ALONE int capture_path(struct cw_module_record* module) {
  if (!module) return 0;
  struct task_struct* task = (void*)bpf_get_current_task();
  char first = 0;
  module->origin = CW_ORIGIN_PATH;
  if (!READ_USER(first, module->address)) {
    module->fault = module->address ? CW_FAULT_UNMAPPED : CW_FAULT_NULL;
  } else if (first != '/') {
    struct fs_struct* fs = BPF_CORE_READ(task, fs);
    announce_place((__u64)&fs->pwd, &module->file);
  } else {
    struct file* file = file_of(task, descriptor_named_by(module->address));
    if (file) announce_place((__u64)&file->f_path, &module->file);
  }
  return start_module(module) && !module->fault && copy_module(module);
}
