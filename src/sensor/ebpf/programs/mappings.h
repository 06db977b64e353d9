#pragma once

/* What backs an address. */

#include "sensor/ebpf/programs/files.h"

/* Trying fails as long as a writer is queued, which on a busy node waits many time slices. */
#define MAX_LOOKUP_ATTEMPTS (1 << 22)
/* File times are coarse, so a file that changed just now can change again without a trace. */
#define SETTLING_TIME 100000000

/* Keep it small: the deepest chain of calls uses all the stack that Linux 6.1 allows. */
struct region {
  __u64 start, end, offset;
  __u64 file, number, change_time;
  __u32 disk_sequence;
  __u8 is_named;
  __u8 is_stable; /* its bytes can differ from the file's only if the change time moves */
  __u16 lookup;
};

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
  struct gendisk* disk = inode->i_sb->s_bdev->bd_disk; /* Through null, the loads give 0. */
  region->disk_sequence = disk->diskseq;
  /* Shared memory and memfds have files too, which lie in no folder. */
  if ((inode->i_mode & S_IFMT) != S_IFREG || dentry->d_parent == dentry) return 0;
  region->is_named = 1;
  /* A private mapping gets an anon_vma when a page of it is first written. */
  if (area->anon_vma || (area->vm_flags & VM_MAYSHARE)) return 0;
  const __u32 type = inode->i_sb->s_magic;
  region->is_stable =
      is_local(type) && !is_image(type, disk->major) && inode->i_writecount.counter <= 0;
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

/* A file is described once, and then goes by an id. Ids are not shared between cgroups or users, so
 * none depends on what another one sent. */
struct file_key {
  __u64 mount, dentry, number, change_time, disk_sequence, cgroup_id;
  __u32 uid, epoch;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct file_key);
  __type(value, __u64);
} sent_files SEC(".maps");

VERIFIED_ALONE int find_mapped_file(const struct region* region, __u64* id) {
  if (!region || !id) return 0;
  struct file* file = (void*)region->file;
  struct place own = {};
  bpf_core_read(&own, sizeof own, &file->f_path);
  const struct file_key key = {id_of_mount(own.mount),
                               (__u64)own.dentry,
                               region->number,
                               region->change_time,
                               region->disk_sequence,
                               bpf_get_current_cgroup_id(),
                               (__u32)bpf_get_current_uid_gid(),
                               (__u32)shared.epoch};
  const __u64* sent = bpf_map_lookup_elem(&sent_files, &key);
  const __u64 found = *id =
      sent ? *sent : announce_file(visible_place(file), BPF_CORE_READ(file, f_inode));
  if (!sent && found) bpf_map_update_elem(&sent_files, &key, &found, BPF_ANY);
  return 0;
}
