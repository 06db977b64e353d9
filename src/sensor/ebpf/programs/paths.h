#pragma once

/* Takes the path of a path-based load, with what the agent needs to open the same file. */

#include "sensor/ebpf/programs/copy.h"
#include "sensor/ebpf/programs/lookup.h"

#define MAX_DIGITS 7

/* Gives N if the lookup has stopped at "self/fd/N" in /proc, or else -1. */
VERIFIED_ALONE int descriptor_named_by(struct lookup* lookup) {
  const __u64 self_fd = 0x2F64662F666C6573;
  if (!lookup) return -1;
  struct dentry* folder = lookup->at.dentry;
  const char* rest = text_at(lookup, lookup->position);
  __u64 word = 0;
  bpf_probe_read_kernel(&word, sizeof word, rest);
  if (BPF_CORE_READ(folder, d_sb, s_magic) != PROC_SUPER_MAGIC || word != self_fd) return -1;
  int number = 0;
  for (int i = 0; i <= MAX_DIGITS; ++i) {
    const char digit = rest[sizeof word + i];
    if (digit < '0' || digit > '9') return i && !digit ? number : -1;
    number = number * 10 + digit - '0';
  }
  return -1;
}

CW_INLINE struct file* file_of(struct task_struct* task, int descriptor) {
  struct fdtable* table = BPF_CORE_READ(task, files, fdt);
  struct file* file = 0;
  if (descriptor >= 0 && descriptor < BPF_CORE_READ(table, max_fds)) {
    bpf_probe_read_kernel(&file, sizeof(void*), BPF_CORE_READ(table, fd) + descriptor);
  }
  return file;
}

static long find_end(__u32 index, const __u64* address) {
  char letter;
  return !READ_USER(letter, *address + index) || !letter;
}

VERIFIED_ALONE int announce_reached(const struct lookup* lookup, __u64* id) {
  if (!lookup || !id) return 0;
  struct dentry* dentry = lookup->reached.dentry;
  *id = announce_file(lookup->reached, BPF_CORE_READ(dentry, d_inode));
  return 0;
}

/* Finds the file that the path leads to now, or else the last folder or link on the way that
 * the probes can reach. */
VERIFIED_ALONE int follow_path(struct cw_module_record* module, struct lookup* lookup) {
  if (!module || !lookup) return 0;
  struct task_struct* task = (void*)bpf_get_current_task();
  struct fs_struct* fs = BPF_CORE_READ(task, fs);
  char* text = lookup->text + PATH_START;
  __u64 address = module->address;
  /* This brings in its pages. */
  bpf_loop(MAX_PATH_LENGTH, find_end, &address, 0);
  const long size = bpf_probe_read_user_str(text, TEXT_SIZE - PATH_START, (void*)address);
  lookup->root = root_of(task);
  lookup->at = lookup->reached = *text == '/' ? lookup->root : PLACE_OF(&fs->pwd);
  lookup->position = lookup->reached_position = PATH_START;
  lookup->entries_left = MAX_ENTRIES_SEARCHED;
  if (size > 0 && size < TEXT_SIZE - PATH_START) bpf_loop(MAX_NAMES, follow_name, &lookup, 0);
  module->progress.followed = lookup->reached_position - PATH_START;
  const int descriptor = descriptor_named_by(lookup);
  struct file* file = file_of(task, descriptor);
  if (file) {
    module->progress.descriptor = descriptor + 1;
    lookup->reached = PLACE_OF(&file->f_path);
  }
  return 0;
}

VERIFIED_ALONE int capture_path(struct cw_module_record* module) {
  if (!module) return 0;
  char first = 0;
  module->origin = CW_ORIGIN_PATH;
  if (READ_USER(first, module->address)) {
    struct lookup* lookup = SCRATCH_OF(lookups);
    follow_path(module, lookup);
    announce_reached(lookup, &module->file);
  } else {
    module->fault = module->address ? CW_FAULT_UNMAPPED : CW_FAULT_NULL;
  }
  return start_module(module) && !module->fault && copy_module(module);
}
