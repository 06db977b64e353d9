#pragma once

/* Follows a path through the kernel's cache of names, as the driver is about to. File times are too
 * coarse to tell the agent whether a name was changed just before the call or just after it. */

#include "sensor/ebpf/programs/files.h"

#define MAX_NAMES 256
/* For one path. The cache lists the newest names first. */
#define MAX_ENTRIES_SEARCHED 65536
/* A link's text is put before the rest of the path, which therefore starts in the middle. */
#define TEXT_SIZE 2048
#define PATH_START (TEXT_SIZE / 2)

struct lookup {
  struct place root, at;
  /* The last point of the caller's own text that was reached, and where that leads. */
  struct place reached;
  __u64 reached_position;
  __u64 position, name_size;
  __u64 list, entry, entries_left;
  __u64 is_found;
  char name[CW_NAME_SIZE];
  char text[TEXT_SIZE + CW_NAME_SIZE];
};

THREAD_SCRATCH(lookups, struct lookup);

CW_INLINE char* text_at(struct lookup* lookup, __u64 position) {
  barrier_var(position);
  return &lookup->text[position & (TEXT_SIZE - 1)];
}

static long extend_name(__u32 index, struct lookup** context) {
  struct lookup* lookup = *context;
  const char next = *text_at(lookup, lookup->position + index);
  lookup->name_size = index;
  return next == '/' || next == 0;
}

static long compare_letter(__u32 index, struct lookup** context) {
  struct lookup* lookup = *context;
  __u64 place = index;
  barrier_var(place);
  lookup->is_found =
      lookup->name[place & (CW_NAME_SIZE - 1)] == *text_at(lookup, lookup->position + index);
  return !lookup->is_found;
}

/* Both kinds of the kernel's lists start with the next entry. Gives null at the end. */
CW_INLINE void* next_entry(struct lookup* lookup, __u64 offset) {
  bpf_probe_read_kernel(&lookup->entry, sizeof lookup->entry, (void*)lookup->entry);
  if (!lookup->entry || lookup->entry == lookup->list || !lookup->entries_left) return 0;
  --lookup->entries_left;
  return (void*)lookup->entry - offset;
}

#define OFFSET_IN_DENTRY(field, old_field)           \
  (bpf_core_field_exists(struct dentry, field)       \
       ? bpf_core_field_offset(struct dentry, field) \
       : bpf_core_field_offset(struct dentry___6_1, old_field))

static long try_child(__u32 index, struct lookup** context) {
  struct lookup* lookup = *context;
  struct dentry* child = next_entry(lookup, OFFSET_IN_DENTRY(d_sib, d_child));
  if (!child) return 1;
  if (BPF_CORE_READ(child, d_name.len) != lookup->name_size) return 0;
  /* One that was deleted stays listed while it is open, and one can move during the search. */
  if (!BPF_CORE_READ(child, d_hash.pprev) || BPF_CORE_READ(child, d_parent) != lookup->at.dentry)
    return 0;
  bpf_probe_read_kernel_str(lookup->name, CW_NAME_SIZE, BPF_CORE_READ(child, d_name.name));
  bpf_loop(lookup->name_size, compare_letter, &lookup, 0);
  if (lookup->is_found) lookup->at.dentry = child;
  return lookup->is_found != 0;
}

static long try_mount(__u32 index, struct lookup** context) {
  struct lookup* lookup = *context;
  struct mount* child = next_entry(lookup, bpf_core_field_offset(struct mount, mnt_child));
  if (!child) return 1;
  if (BPF_CORE_READ(child, mnt_mountpoint) != lookup->at.dentry) return 0;
  lookup->at.mount = (void*)child + bpf_core_field_offset(struct mount, mnt);
  lookup->at.dentry = BPF_CORE_READ(child, mnt.mnt_root);
  /* Another may be mounted on top. */
  lookup->list = lookup->entry = (__u64)child + bpf_core_field_offset(struct mount, mnt_mounts);
  return 0;
}

/* Elsewhere, a name in the cache may be out of date until the driver asks for it. */
CW_INLINE int has_exact_cache(__u32 type) {
  return is_local(type) || type == TMPFS_MAGIC || type == RAMFS_MAGIC ||
         type == OVERLAYFS_SUPER_MAGIC || type == SQUASHFS_MAGIC || type == EROFS_SUPER_MAGIC_V1;
}

/* Moves to what the name at `position` leads to, and gives whether it could. */
VERIFIED_ALONE int enter_name(struct lookup* lookup) {
  if (!lookup) return 0;
  struct dentry* folder = lookup->at.dentry;
  struct vfsmount* mount = lookup->at.mount;
  const char* name = text_at(lookup, lookup->position);
  if (lookup->name_size == 0 || (lookup->name_size == 1 && name[0] == '.')) return 1;
  if (lookup->name_size == 2 && name[0] == '.' && name[1] == '.') {
    if (folder == lookup->root.dentry && mount == lookup->root.mount) return 1;
    if (folder == BPF_CORE_READ(mount, mnt_root)) return 0;
    lookup->at.dentry = BPF_CORE_READ(folder, d_parent);
  } else {
    if (!has_exact_cache(BPF_CORE_READ(folder, d_sb, s_magic))) return 0;
    lookup->is_found = 0;
    lookup->list = lookup->entry = (__u64)folder + OFFSET_IN_DENTRY(d_children, d_subdirs);
    bpf_loop(MAX_ENTRIES_SEARCHED, try_child, &lookup, 0);
    if (!lookup->is_found) return 0;
  }
  lookup->list = lookup->entry =
      (__u64)mount_of(mount) + bpf_core_field_offset(struct mount, mnt_mounts);
  bpf_loop(MAX_ENTRIES_SEARCHED, try_mount, &lookup, 0);
  return lookup->entries_left != 0;
}

/* Most file systems keep a link's text where the probes cannot read it. */
CW_INLINE int enter_link(struct lookup* lookup, struct inode* link, struct place folder) {
  const char* target = BPF_CORE_READ(link, i_link);
  __u64 size = BPF_CORE_READ(link, i_size);
  barrier_var(size);
  if (size >= CW_NAME_SIZE || size > lookup->position) return 0;
  lookup->position -= size;
  char* text = text_at(lookup, lookup->position);
  if (bpf_probe_read_kernel(text, size, target)) return 0;
  lookup->at = *text == '/' ? lookup->root : folder;
  return 1;
}

static long follow_name(__u32 index, struct lookup** context) {
  struct lookup* lookup = *context;
  const struct place folder = lookup->at;
  if (*text_at(lookup, lookup->position) == '/') ++lookup->position;
  bpf_loop(CW_NAME_SIZE, extend_name, &lookup, 0);
  if (!enter_name(lookup)) return 1;
  struct dentry* dentry = lookup->at.dentry;
  struct inode* inode = BPF_CORE_READ(dentry, d_inode);
  if (!inode) return 1;
  lookup->position += lookup->name_size;
  const int is_link = (BPF_CORE_READ(inode, i_mode) & S_IFMT) == S_IFLNK;
  if (lookup->position >= lookup->reached_position) {
    lookup->reached = lookup->at;
    lookup->reached_position = lookup->position;
  }
  return is_link ? !enter_link(lookup, inode, folder) : !*text_at(lookup, lookup->position);
}
