#pragma once

/* What backs an address. */

#include "sensor/ebpf/programs/files.h"

#define MAX_LOOKUP_ATTEMPTS 64
#define ZFS_MAGIC 0x2FC12FC1
/* File times are coarse, so a file that changed just now can change again without a trace. */
#define SETTLING_TIME 100000000

struct region {
  __u64 start, end, offset;
  __u64 file;
  __u32 is_clean; /* private, and no page of it was ever written */
  __u32 lookup;
};

static long note_region(struct task_struct* task, struct vm_area_struct* area,
                        struct region* region) {
  region->start = area->vm_start;
  region->end = area->vm_end;
  region->offset = area->vm_pgoff * PAGE_SIZE;
  region->file = (__u64)BPF_CORE_READ(area, vm_file);
  region->is_clean = !BPF_CORE_READ(area, anon_vma) && !(area->vm_flags & VM_MAYSHARE);
  return 0;
}

/* It only tries the lock, which another thread may hold. */
CW_INLINE void try_region(struct task_struct* task, __u64 address, struct region* region) {
  const long error = bpf_find_vma(task, address, note_region, region, 0);
  region->lookup = error == -EBUSY          ? CW_LOOKUP_BUSY
                   : error || !region->file ? CW_LOOKUP_NO_FILE
                                            : CW_LOOKUP_FOUND;
}

/* Shared memory and memfds have files too, which lie in no folder. */
CW_INLINE int is_named_file(struct file* file) {
  struct dentry* dentry = BPF_CORE_READ(file, f_path.dentry);
  return (BPF_CORE_READ(file, f_inode, i_mode) & S_IFMT) == S_IFREG &&
         BPF_CORE_READ(dentry, d_parent) != dentry;
}

static long attempt_lookup(__u32 index, struct region* region) {
  struct task_struct* task = bpf_get_current_task_btf();
  const __u64 address = region->start;
  char byte;
  /* This waits for the lock. */
  if (index != 0) bpf_copy_from_user_task(&byte, 1, (void*)address, task, 0);
  try_region(task, address, region);
  return region->lookup != CW_LOOKUP_BUSY;
}

VERIFIED_ALONE int find_region(__u64 address, struct region* found) {
  if (!found) return 0;
  struct region region = {.start = address};
  bpf_loop(MAX_LOOKUP_ATTEMPTS, attempt_lookup, &region, 0);
  if (region.lookup == CW_LOOKUP_FOUND && !is_named_file((void*)region.file)) {
    region.lookup = CW_LOOKUP_NO_FILE;
  }
  *found = region;
  return 0;
}

VERIFIED_ALONE int announce_mapped_file(__u64 file_address, __u64* id) {
  struct file* file = (void*)file_address;
  const struct place place = visible_place(file);
  return announce_file((__u64)place.mount, (__u64)place.dentry, (__u64)BPF_CORE_READ(file, f_inode),
                       id);
}

/* Whether any later change to the file is sure to move its change time. That is not so on tmpfs,
 * FUSE or a network, nor while someone has it open for writing. */
VERIFIED_ALONE int is_settled(__u64 file_address, __u64 time) {
  struct file* file = (void*)file_address;
  struct inode* inode = BPF_CORE_READ(file, f_inode);
  const __u32 type = BPF_CORE_READ(inode, i_sb, s_magic);
  const int is_local = type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC ||
                       type == BTRFS_SUPER_MAGIC || type == F2FS_SUPER_MAGIC || type == ZFS_MAGIC ||
                       type == SQUASHFS_MAGIC || type == EROFS_SUPER_MAGIC_V1;
  return is_local && BPF_CORE_READ(inode, i_writecount.counter) <= 0 &&
         change_time_of(inode) + SETTLING_TIME < shared.boot_time + time;
}
