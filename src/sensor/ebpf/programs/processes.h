#pragma once

/* Who a process is. It is read during the call, since the process may be gone a moment later. */

#include "sensor/ebpf/programs/files.h"

#define MAX_CGROUP_DEPTH 4096

CW_INLINE struct upid* pid_at(struct pid* pid, __u64 level) {
  return (void*)pid + bpf_core_field_offset(struct pid, numbers) +
         level * bpf_core_type_size(struct upid);
}

/* As the agent's namespace sees it, or 0. */
CW_INLINE __u32 pid_of(struct task_struct* task) {
  struct pid* pid = BPF_CORE_READ(task, group_leader, thread_pid);
  struct upid* seen = pid_at(pid, shared.own_pid_level);
  if (BPF_CORE_READ(pid, level) < shared.own_pid_level) return 0;
  return (__u64)BPF_CORE_READ(seen, ns) == shared.own_pid_namespace ? BPF_CORE_READ(seen, nr) : 0;
}

CW_INLINE struct kernfs_node* cgroup_of(struct task_struct* task) {
  return BPF_CORE_READ(task, cgroups, dfl_cgrp, kn);
}

CW_INLINE struct kernfs_node* parent_of(struct kernfs_node* node) {
  struct kernfs_node___6_1* old = (void*)node;
  return bpf_core_field_exists(node->__parent) ? BPF_CORE_READ(node, __parent)
                                               : BPF_CORE_READ(old, parent);
}

static long seek_watched_cgroup(__u32 index, struct kernfs_node** at) {
  struct kernfs_node* node = *at;
  if (BPF_CORE_READ(node, id) == shared.watched_cgroup) return 1;
  *at = parent_of(node);
  return !*at;
}

VERIFIED_ALONE int is_watched(__u64 task_address) {
  struct task_struct* task = (void*)task_address;
  if (shared.watched_pid) return pid_of(task) == shared.watched_pid;
  /* The test load of `doctor` must not page anyone. */
  if ((__u64)BPF_CORE_READ(task, mm, exe_file, f_inode) == shared.own_exe &&
      BPF_CORE_READ(task, real_cred, uid.val) == 0) {
    return 0;
  }
  if (!shared.watched_cgroup) return 1;
  struct kernfs_node* node = cgroup_of(task);
  bpf_loop(MAX_CGROUP_DEPTH, seek_watched_cgroup, &node, 0);
  return node != 0;
}

struct process_walk {
  struct cw_process_record* record;
  struct kernfs_node* node;
  struct task_struct* task;
};

/* Where there are too many names, those nearest the root are kept: a tenant chooses the others. */
static long add_cgroup_name(__u32 index, struct process_walk* walk) {
  struct cw_path* path = &walk->record->cgroup;
  struct kernfs_node* node = walk->node;
  walk->node = parent_of(node);
  if (!walk->node) return 1;
  add_name(path, BPF_CORE_READ(node, name));
  return 0;
}

static long count_cgroup_name(__u32 index, struct process_walk* walk) {
  struct cw_path* path = &walk->record->cgroup;
  struct kernfs_node* node = walk->node;
  walk->node = parent_of(node);
  if (!walk->node) return 1;
  path->size += bpf_probe_read_kernel_str(path->names, CW_NAME_SIZE, BPF_CORE_READ(node, name));
  return 0;
}

static long skip_cgroup_name(__u32 index, struct process_walk* walk) {
  struct cw_path* path = &walk->record->cgroup;
  struct kernfs_node* node = walk->node;
  if (path->size <= CW_PATH_SIZE) return 1;
  path->size -= bpf_probe_read_kernel_str(path->names, CW_NAME_SIZE, BPF_CORE_READ(node, name));
  walk->node = parent_of(node);
  return 0;
}

CW_INLINE void note_earlier_start(struct cw_process_record* record, struct task_struct* other) {
  struct mount* mount = mount_of(BPF_CORE_READ(other, fs, root.mnt));
  const __u64 start = BPF_CORE_READ(other, start_boottime);
  if (BPF_CORE_READ(mount, mnt_id) == record->root_mount && start < record->root_start_time)
    record->root_start_time = start;
}

static long add_parent(__u32 index, struct process_walk* walk) {
  struct task_struct* child = walk->task;
  struct task_struct* task = BPF_CORE_READ(child, real_parent, group_leader);
  const __u32 pid = pid_of(task);
  __u64 place = index;
  barrier_var(place);
  if (place >= CW_PARENTS || !pid) return 1;
  struct cw_ancestor* parent = &walk->record->parents[place];
  parent->pid = pid;
  bpf_core_read_str(parent->name, sizeof parent->name, &task->comm);
  walk->record->parent_count = index + 1;
  note_earlier_start(walk->record, task);
  walk->task = task;
  return 0;
}

CW_INLINE void write_cgroup(struct process_walk* walk) {
  struct cw_path* path = &walk->record->cgroup;
  struct kernfs_node* own = cgroup_of(walk->task);
  walk->record->cgroup_id = BPF_CORE_READ(own, id);
  path->size = 0;
  path->is_whole = 1;
  walk->node = own;
  bpf_loop(MAX_CGROUP_DEPTH, count_cgroup_name, walk, 0);
  walk->node = own;
  bpf_loop(MAX_CGROUP_DEPTH, skip_cgroup_name, walk, 0);
  path->size = 0;
  bpf_loop(MAX_CGROUP_DEPTH, add_cgroup_name, walk, 0);
}

/* All but the id and the command line. */
CW_INLINE void describe_process(struct cw_process_record* record, struct task_struct* task) {
  const struct place root = root_of(task);
  struct vfsmount* inner = root.mount;
  struct mount* mount = mount_of(inner);
  struct dentry* folder = root.dentry;
  struct file* exe = BPF_CORE_READ(task, mm, exe_file);
  record->kind = CW_RECORD_PROCESS;
  record->pid = pid_of(task);
  record->start_time = BPF_CORE_READ(task, group_leader, start_boottime);
  record->uid = BPF_CORE_READ(task, real_cred, uid.val);
  record->root_mount = BPF_CORE_READ(mount, mnt_id);
  record->root_inode =
      folder == BPF_CORE_READ(inner, mnt_root) ? 0 : BPF_CORE_READ(folder, d_inode, i_ino);
  record->root_start_time = record->start_time;
  /* What `docker exec` starts does not descend from the container's first process. */
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  struct upid* innermost = pid_at(pid, BPF_CORE_READ(pid, level));
  note_earlier_start(record, BPF_CORE_READ(innermost, ns, child_reaper));
  record->parent_count = 0;
  record->command_size = 0;
  write_path(&record->exe, PLACE_OF(&exe->f_path), task);
  struct process_walk walk = {record, 0, task};
  write_cgroup(&walk);
  bpf_loop(CW_PARENTS, add_parent, &walk, 0);
}

CW_INLINE void copy_command(struct cw_process_record* record, struct task_struct* task) {
  const __u64 start = BPF_CORE_READ(task, mm, arg_start);
  __u64 size = BPF_CORE_READ(task, mm, arg_end) - start;
  barrier_var(size);
  if (size > CW_COMMAND_SIZE) size = CW_COMMAND_SIZE;
  if (!bpf_probe_read_user(record->command, size, (void*)start)) record->command_size = size;
}

struct process_key {
  __u64 start_time, exec_id, cgroup_id, root_mount, root_dentry;
  __u32 pid, uid;
  __u64 epoch;
};

struct {
  __uint(type, BPF_MAP_TYPE_LRU_HASH);
  __uint(max_entries, 4096);
  __type(key, struct process_key);
  __type(value, __u64);
} sent_processes SEC(".maps");

/* Gives whether the current process is watched. Its id is 0 if the ring is full. */
VERIFIED_ALONE int find_process(__u64* id) {
  if (!id) return 0;
  struct task_struct* typed = bpf_get_current_task_btf();
  const struct process_key key = {
      typed->group_leader->start_boottime, typed->self_exec_id,
      bpf_get_current_cgroup_id(),         id_of_mount(typed->fs->root.mnt),
      (__u64)typed->fs->root.dentry,       bpf_get_current_pid_tgid() >> 32,
      (__u32)bpf_get_current_uid_gid(),    shared.epoch};
  const __u64* sent = bpf_map_lookup_elem(&sent_processes, &key);
  *id = sent ? *sent : 0;
  if (sent) return 1;
  struct task_struct* task = (void*)bpf_get_current_task();
  if (!is_watched((__u64)task)) return 0;
  struct cw_process_record* record = RESERVE(sizeof *record);
  if (!record) return 1;
  const __u64 fresh = record->id = *id = new_id();
  describe_process(record, task);
  copy_command(record, task);
  bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
  bpf_map_update_elem(&sent_processes, &key, &fresh, BPF_ANY);
  return 1;
}
