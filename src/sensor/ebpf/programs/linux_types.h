#pragma once

/* The few fields of the kernel's types that the probes read. libbpf finds their places when it
 * loads them. A name with three underscores is another kernel version's spelling. */

// clang-format off
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#define KERNEL_TYPE __attribute__((preserve_access_index))

struct list_head {
  struct list_head* next;
} KERNEL_TYPE;

struct hlist_head {
  struct hlist_node* first;
} KERNEL_TYPE;

struct hlist_node {
  struct hlist_node* next;
} KERNEL_TYPE;

struct hlist_bl_node {
  struct hlist_bl_node** pprev;
} KERNEL_TYPE;

struct gendisk {
  int major;
  __u64 diskseq;
} KERNEL_TYPE;

struct block_device {
  struct gendisk* bd_disk;
} KERNEL_TYPE;

struct qstr {
  __u32 len;
  const unsigned char* name;
} KERNEL_TYPE;

struct super_block {
  __u32 s_dev;
  unsigned long s_magic;
  struct block_device* s_bdev;
} KERNEL_TYPE;

struct rb_root {
  struct rb_node* rb_node;
} KERNEL_TYPE;

struct rb_root_cached {
  struct rb_root rb_root;
} KERNEL_TYPE;

struct address_space {
  struct rb_root_cached i_mmap;
} KERNEL_TYPE;

typedef struct {
  int counter;
} atomic_t;

struct inode {
  unsigned short i_mode;
  struct super_block* i_sb;
  struct address_space* i_mapping;
  unsigned long i_ino;
  __u32 i_rdev, i_generation;
  char* i_link;
  long long i_size;
  long long i_ctime_sec;
  __u32 i_ctime_nsec;
  atomic_t i_writecount;
} KERNEL_TYPE;

struct timespec64 {
  long long tv_sec;
  long tv_nsec;
} KERNEL_TYPE;

struct inode___6_6 {
  struct timespec64 __i_ctime;
} KERNEL_TYPE;

struct inode___6_1 {
  struct timespec64 i_ctime;
} KERNEL_TYPE;

struct dentry {
  struct dentry* d_parent;
  struct qstr d_name;
  struct inode* d_inode;
  struct super_block* d_sb;
  struct hlist_bl_node d_hash;
  struct hlist_head d_children;
  struct hlist_node d_sib;
} KERNEL_TYPE;

struct dentry___6_1 {
  struct list_head d_subdirs, d_child;
} KERNEL_TYPE;

struct vfsmount {
  struct dentry* mnt_root;
} KERNEL_TYPE;

struct mount {
  struct mount* mnt_parent;
  struct dentry* mnt_mountpoint;
  struct vfsmount mnt;
  struct mnt_namespace* mnt_ns;
  struct list_head mnt_mounts, mnt_child;
  int mnt_id;
  __u64 mnt_id_unique;
} KERNEL_TYPE;

struct path {
  struct vfsmount* mnt;
  struct dentry* dentry;
} KERNEL_TYPE;

struct file {
  struct path f_path;
  struct inode* f_inode;
} KERNEL_TYPE;

struct backing_file {
  struct path user_path;
} KERNEL_TYPE;

struct vm_area_struct {
  unsigned long vm_start, vm_end, vm_flags, vm_pgoff;
  struct anon_vma* anon_vma;
  struct file* vm_file;
} KERNEL_TYPE;

struct mm_struct {
  unsigned long arg_start, arg_end;
  struct file* exe_file;
} KERNEL_TYPE;

struct fs_struct {
  struct path root, pwd;
} KERNEL_TYPE;

struct kernfs_node {
  struct kernfs_node* __parent;
  const char* name;
  __u64 id;
} KERNEL_TYPE;

struct kernfs_node___6_1 {
  struct kernfs_node* parent;
} KERNEL_TYPE;

struct cgroup {
  struct kernfs_node* kn;
} KERNEL_TYPE;

struct css_set {
  struct cgroup* dfl_cgrp;
} KERNEL_TYPE;

typedef struct {
  unsigned int val;
} kuid_t;

typedef struct {
  __u64 val; /* two halves before Linux 6.3 */
} kernel_cap_t;

struct cred {
  kuid_t uid;
  kernel_cap_t cap_effective;
} KERNEL_TYPE;

struct pid_namespace {
  struct task_struct* child_reaper;
} KERNEL_TYPE;

struct upid {
  int nr;
  struct pid_namespace* ns;
} KERNEL_TYPE;

struct pid {
  unsigned int level;
  struct upid numbers[1];
} KERNEL_TYPE;

typedef struct {
  unsigned long sig[1];
} sigset_t;

struct sigpending {
  sigset_t signal;
} KERNEL_TYPE;

struct fdtable {
  unsigned int max_fds;
  struct file** fd;
} KERNEL_TYPE;

struct files_struct {
  struct fdtable* fdt;
} KERNEL_TYPE;

struct task_struct {
  struct sigpending pending;
  struct files_struct* files;
  struct mm_struct* mm;
  struct task_struct *real_parent, *group_leader;
  struct pid* thread_pid;
  __u64 start_boottime, self_exec_id;
  const struct cred* real_cred;
  char comm[16];
  unsigned in_execve : 1;
  struct fs_struct* fs;
  struct css_set* cgroups;
} KERNEL_TYPE;

struct pt_regs {
  unsigned long di, si, sp, bp, ip;
} KERNEL_TYPE;

struct bpf_iter_meta {
  struct seq_file* seq;
} KERNEL_TYPE;

struct bpf_iter__task {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
} KERNEL_TYPE;

struct bpf_iter__task_file {
  struct bpf_iter_meta* meta;
  struct task_struct* task;
  struct file* file;
} KERNEL_TYPE;

#define PAGE_SIZE 4096
#define VM_MAYSHARE 0x80
#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define S_IFCHR 0020000
#define LOOP_MAJOR 7
#define SIGKILL_BIT (1 << 8)
#define EBUSY 16
#define EINVAL 22
