#pragma once

/* Files and their paths. */

#include <linux/magic.h>

#include "sensor/ebpf/programs/ring.h"

#define MAX_PATH_STEPS 128
#define ZFS_MAGIC 0x2FC12FC1

struct place {
  struct vfsmount* mount;
  struct dentry* dentry;
};

#define PLACE_OF(path) ((struct place){BPF_CORE_READ(path, mnt), BPF_CORE_READ(path, dentry)})

CW_INLINE struct mount* mount_of(struct vfsmount* inner) {
  return (void*)inner - bpf_core_field_offset(struct mount, mnt);
}

/* A new mount often gets the address of one that has gone. Linux 6.8 numbers them for good. */
CW_INLINE __u64 id_of_mount(struct vfsmount* inner) {
  struct mount* mount = mount_of(inner);
  return bpf_core_field_exists(mount->mnt_id_unique) ? BPF_CORE_READ(mount, mnt_id_unique)
                                                     : (__u64)inner;
}

CW_INLINE struct place root_of(struct task_struct* task) {
  struct fs_struct* fs = BPF_CORE_READ(task, fs);
  return PLACE_OF(&fs->root);
}

CW_INLINE int add_name(struct cw_path* path, const void* name) {
  __u64 size = path->size;
  barrier_var(size);
  if (size >= CW_PATH_SIZE) return 0;
  const long added = bpf_probe_read_kernel_str(path->names + size, CW_NAME_SIZE, name);
  if (added > 0) path->size = size + added;
  return added > 0;
}

struct path_walk {
  struct cw_path* path;
  struct place at, root;
};

static long step_up(__u32 index, struct path_walk* walk) {
  struct dentry* dentry = walk->at.dentry;
  struct vfsmount* inner = walk->at.mount;
  walk->path->is_whole = dentry == walk->root.dentry && inner == walk->root.mount;
  if (walk->path->is_whole) return 1;
  if (dentry == BPF_CORE_READ(inner, mnt_root)) {
    struct mount* mount = mount_of(inner);
    struct mount* parent = BPF_CORE_READ(mount, mnt_parent);
    walk->at.dentry = BPF_CORE_READ(mount, mnt_mountpoint);
    walk->at.mount = (void*)parent + bpf_core_field_offset(struct mount, mnt);
    return parent == mount;
  }
  walk->at.dentry = BPF_CORE_READ(dentry, d_parent);
  return !add_name(walk->path, BPF_CORE_READ(dentry, d_name.name)) || walk->at.dentry == dentry;
}

/* As the task sees it. */
CW_INLINE void write_path(struct cw_path* path, struct place place, struct task_struct* task) {
  struct path_walk walk = {path, place, root_of(task)};
  path->size = 0;
  path->is_whole = 0;
  if (place.dentry) bpf_loop(MAX_PATH_STEPS, step_up, &walk, 0);
}

/* A mapping on overlayfs holds the layer's file, on a mount that belongs to no namespace. */
CW_INLINE struct place visible_place(struct file* file) {
  const struct place own = PLACE_OF(&file->f_path);
  struct backing_file* backing = (void*)file;
  struct mount* mount = mount_of(own.mount);
  if (!bpf_core_field_exists(backing->user_path) || (long)BPF_CORE_READ(mount, mnt_ns) != -EINVAL) {
    return own;
  }
  const struct place shown = PLACE_OF(&backing->user_path);
  struct dentry* dentry = shown.dentry;
  return BPF_CORE_READ(dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC ? shown : own;
}

/* Where the verifier knows a pointer's type, a field costs a load instead of a call. */
#define READ_TYPED(pointer, field) ((pointer)->field)

/* The upper bits of the nanoseconds are flags. */
#define TIME_IN(read, holder, seconds, nanoseconds) \
  (read(holder, seconds) * 1000000000ULL + (read(holder, nanoseconds) & ((1 << 30) - 1)))

#define CHANGE_TIME_OF(read, node)                                                              \
  ({                                                                                            \
    struct inode___6_6* middle = (void*)(node);                                                 \
    struct inode___6_1* old = (void*)(node);                                                    \
    bpf_core_field_exists((node)->i_ctime_sec) ? TIME_IN(read, node, i_ctime_sec, i_ctime_nsec) \
    : bpf_core_field_exists(middle->__i_ctime)                                                  \
        ? TIME_IN(read, middle, __i_ctime.tv_sec, __i_ctime.tv_nsec)                            \
        : TIME_IN(read, old, i_ctime.tv_sec, i_ctime.tv_nsec);                                  \
  })

/* On tmpfs, FUSE or a network, a file can change while its times stay. */
CW_INLINE int is_local(__u32 type) {
  return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
         type == F2FS_SUPER_MAGIC || type == ZFS_MAGIC;
}

CW_INLINE int is_image(__u32 type, int disk_major) {
  return type == SQUASHFS_MAGIC || type == EROFS_SUPER_MAGIC_V1 || type == FUSE_SUPER_MAGIC ||
         disk_major == LOOP_MAJOR;
}

CW_INLINE void identify(struct cw_file_identity* identity, struct inode* inode) {
  identity->address = (__u64)inode;
  identity->file_system = BPF_CORE_READ(inode, i_sb, s_magic);
  identity->device = BPF_CORE_READ(inode, i_sb, s_dev);
  identity->number = BPF_CORE_READ(inode, i_ino);
  identity->size = BPF_CORE_READ(inode, i_size);
  identity->change_time = CHANGE_TIME_OF(BPF_CORE_READ, inode);
  struct gendisk* disk = BPF_CORE_READ(inode, i_sb, s_bdev, bd_disk);
  identity->disk_sequence = BPF_CORE_READ(disk, diskseq);
  identity->generation = BPF_CORE_READ(inode, i_generation);
  identity->is_in_image = is_image(identity->file_system, BPF_CORE_READ(disk, major));
}

/* Gives the file's id, or 0 if the ring is full. */
CW_INLINE __u64 announce_file(struct place shown, struct inode* inode) {
  struct cw_file_record* record = RESERVE(sizeof *record);
  if (!record) return 0;
  record->kind = CW_RECORD_FILE;
  const __u64 id = record->id = new_id();
  struct mount* mount = mount_of(shown.mount);
  record->mount = BPF_CORE_READ(mount, mnt_id);
  identify(&record->identity, inode);
  write_path(&record->path, shown, (void*)bpf_get_current_task());
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  return id;
}
