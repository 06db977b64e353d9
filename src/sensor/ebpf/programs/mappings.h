#pragma once

/* What backs an address. */

#include "sensor/ebpf/programs/files.h"

/* Trying fails as long as a writer is queued, which on a busy node waits many time slices. */
#define MAX_LOOKUP_ATTEMPTS (1 << 22)
#define ZFS_MAGIC 0x2FC12FC1
/* File times are coarse, so a file that changed just now can change again without a trace. */
#define SETTLING_TIME 100000000

struct region {
  __u64 start, end, offset;
  __u64 file, number, change_time;
  __u16 is_named;
  __u16 is_stable; /* its bytes can differ from the file's only if the change time moves */
  __u32 lookup;
};

/* On tmpfs, FUSE or a network, a file can change while its times stay. */
CW_INLINE int is_local(__u32 type) {
  return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
         type == F2FS_SUPER_MAGIC || type == ZFS_MAGIC || type == SQUASHFS_MAGIC ||
         type == EROFS_SUPER_MAGIC_V1;
}

static long note_region(struct task_struct* task, struct vm_area_struct* area,
                        struct region* region) {
  struct file* file = area->vm_file;
  if (!file) return 0;
  struct inode* inode = file->f_inode;
  struct dentry* dentry = file->f_path.dentry;
  region->start = area->vm_start;
  region->end = area->vm_end;
  region->offset = area->vm_pgoff * PAGE_SIZE;
  region->file = (__u64)BPF_CORE_READ(area, vm_file);
  region->number = inode->i_ino;
  region->change_time = CHANGE_TIME_OF(READ_TYPED, inode);
  /* Shared memory and memfds have files too, which lie in no folder. */
  if ((inode->i_mode & S_IFMT) != S_IFREG || dentry->d_parent == dentry) return 0;
  region->is_named = 1;
  /* A private mapping gets an anon_vma when a page of it is first written. */
  if (area->anon_vma || (area->vm_flags & VM_MAYSHARE)) return 0;
  region->is_stable = is_local(inode->i_sb->s_magic) && inode->i_writecount.counter <= 0;
  return 0;
}

/* It only tries the lock, which another thread may hold. */
CW_INLINE void try_region(struct task_struct* task, __u64 address, struct region* region) {
  const long error = bpf_find_vma(task, address, note_region, region, 0);
  region->lookup = error == -EBUSY          ? CW_LOOKUP_BUSY
                   : error || !region->file ? CW_LOOKUP_NO_FILE
                                            : CW_LOOKUP_FOUND;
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
  if (region.lookup == CW_LOOKUP_FOUND && !region.is_named) {
    region.lookup = CW_LOOKUP_NO_FILE;
  }
  *found = region;
  return 0;
}

VERIFIED_ALONE int find_mapped_file(const struct region* region, __u64* id) {
  if (!region || !id) return 0;
  struct file* file = (void*)region->file;
  struct place own = {};
  bpf_core_read(&own, sizeof own, &file->f_path);
  const struct file_key key = key_of_file(own, region->number, region->change_time);
  const __u64* sent = bpf_map_lookup_elem(&sent_files, &key);
  *id = sent ? *sent : announce_file(&key, visible_place(file), BPF_CORE_READ(file, f_inode));
  return 0;
}
