#pragma once

/* What the probes and the agent share. Both come from one build, so nothing here is a public
 * interface. No struct has padding, so that both compilers must lay them out alike. */

#include "base/module_extent.h"

#define CW_PATH_SIZE 1024
#define CW_NAME_SIZE 256
#define CW_COMMAND_SIZE 1024
#define CW_PARENTS 12
#define CW_ACCOUNTS 4096
#define CW_DRIVER_SLOTS 256
/* Of the ring's records, this is the largest by far. */
#define CW_MAX_PIECE_SIZE (256 << 10)
/* What a module costs its cgroup besides its bytes: records, and its place in a queue. */
#define CW_MODULE_OVERHEAD 2048
#define CW_STACK_SIZE (32 << 10)
#define CW_STACK_STEP 2048
#define CW_TORCH_LIBRARY "libtorch_cuda"

/* What a probe is told of its place. */
struct cw_cookie {
  cw_u8 slot; /* its driver's */
  cw_u8 api : 6;
  cw_u8 takes_path : 1;
  cw_u8 input_is_first : 1;
  /* For an inner function: how far the driver's code reaches before and after it. Else 0. */
  cw_u16 unused;
  cw_u16 code_before, code_after;
};

/* The unit of those two, and so a driver's code can have 256 MiB. It has 17 MB. */
#define CW_CODE_UNIT 4096

enum cw_record_kind {
  CW_RECORD_PROCESS = 1,
  CW_RECORD_FILE,
  CW_RECORD_MODULE,
  CW_RECORD_PIECE,
  CW_RECORD_STACK
};

/* The names from the last to the first, each with a NUL. */
struct cw_path {
  cw_u32 size;
  cw_u32 is_whole;
  char names[CW_PATH_SIZE + CW_NAME_SIZE];
};

struct cw_ancestor {
  cw_u32 pid;
  char name[20];
};

struct cw_process_record {
  cw_u32 kind;
  cw_u32 pid; /* 0 if the agent's namespace cannot see it */
  cw_u64 id;
  cw_u64 start_time;      /* like every time here, nanoseconds since boot */
  cw_u64 root_start_time; /* of the earliest process that is seen to share its root folder */
  cw_u64 cgroup_id;
  cw_u64 root_inode; /* 0 where the root folder is that of its mount */
  cw_u32 root_mount;
  cw_u32 uid;
  cw_u32 parent_count;
  cw_u32 command_size;
  struct cw_ancestor parents[CW_PARENTS];
  struct cw_path exe, cgroup;
  char command[CW_COMMAND_SIZE];
};

/* On overlayfs, of the file in the layer. */
struct cw_file_identity {
  cw_u64 address;     /* of the probes's inode */
  cw_u64 file_system; /* its magic number */
  cw_u64 device, number, size;
  cw_u64 change_time; /* nanoseconds since 1970 */
  /* Devices' and inodes' numbers are given out again. These tell their holders apart. */
  cw_u64 disk_sequence;
  cw_u32 generation;
  cw_u32 is_in_image; /* whoever made the image chose all the rest, and can rewrite it */
};

struct cw_file_record {
  cw_u32 kind;
  cw_u32 mount; /* through which the process reached it */
  cw_u64 id;
  struct cw_file_identity identity;
  struct cw_path path;
};

enum cw_origin { CW_ORIGIN_UNKNOWN, CW_ORIGIN_MAPPING, CW_ORIGIN_MEMORY, CW_ORIGIN_PATH };

/* How a path leads to its module's `file`. */
struct cw_path_progress {
  cw_u32 followed;   /* its first bytes do */
  cw_u32 descriptor; /* or all of it, as this descriptor plus one */
};

/* Pieces follow unless it has a fault, repeats another or is left in its file. Those of a
 * path-based load hold the path, and that of a hashed module holds a `cw_hashed_module`. A module
 * that the probes cannot even start is counted in its account. */
struct cw_module_record {
  cw_u32 kind;
  cw_u32 fault;
  cw_u64 id;
  cw_u64 load_id;
  cw_u64 time;
  cw_u64 process;
  cw_u64 file; /* what backs it, or how far its path was followed; 0 for none */
  union {
    cw_u64 caller; /* the file that holds the return address, for a module that no file backs */
    cw_u64 offset; /* in `file`, for a module that a mapping holds */
    struct cw_path_progress progress;
  };
  cw_u64 repeats;
  cw_u64 address;
  cw_u32 size; /* 0 for text, until its last piece */
  cw_u32 charge;
  cw_u16 account;
  cw_u16 api;
  cw_u8 origin;
  cw_u8 is_hashed;
  cw_u8 may_be_repeated;
  cw_u8 is_left_in_file;
};

struct cw_hashed_module {
  cw_u32 digest[8];
  char start[64];
};

struct cw_call_registers {
  cw_u64 stack_pointer, frame_pointer;
  cw_u64 return_offset; /* in the caller's file */
};

/* It comes before the module whose call it belongs to. */
struct cw_stack_record {
  cw_u32 kind;
  cw_u32 size; /* of what `memory` holds */
  cw_u64 load_id;
  struct cw_call_registers registers;
  char memory[CW_STACK_SIZE];
};

enum cw_piece_state {
  CW_PIECE_MORE,
  CW_PIECE_LAST,
  CW_PIECE_TRUNCATED,
  CW_PIECE_OVERSIZED,
  CW_PIECE_LOST,
  CW_PIECE_CANCELLED /* the caller is dying, so the driver will never get it */
};

/* `size` bytes follow. */
struct cw_piece_record {
  cw_u32 kind;
  cw_u32 size;
  cw_u64 module;
  cw_u32 charge;
  cw_u16 account;
  cw_u16 state;
};

/* Why a module went unchecked. The probes count the first two, and the agent any. */
enum cw_loss {
  CW_LOSS_NO_ROOM,
  CW_LOSS_TOO_LARGE,
  CW_LOSS_STALLED,
  CW_LOSS_FILE_GONE,
  CW_LOSS_MEMORY_GONE,
  CW_LOSS_NO_WORKER,
  CW_LOSSES
};

/* Cgroups get one each, by the remainder of their id. The probes add charges to `waiting`, and the
 * agent takes them off after the verdict. */
struct cw_account {
  cw_u64 waiting;
  cw_u32 lost[CW_LOSSES];
  cw_u64 last_loser; /* a process record's id */
};

/* A cgroup may hold twice what stays free, so a flood always leaves room for the others. */
CW_INLINE int cw_has_room(cw_u64 capacity, cw_u64 own, cw_u64 all, cw_u64 size) {
  return own + size + 2 * (all + size) <= 2 * capacity;
}

CW_INLINE int cw_is_too_large(cw_u64 capacity, cw_u64 size) {
  return !cw_has_room(capacity, 0, 0, size);
}

enum cw_lookup { CW_LOOKUP_NO_PROCESS, CW_LOOKUP_BUSY, CW_LOOKUP_NO_FILE, CW_LOOKUP_FOUND };

/* The agent fills in one of the first four and runs `answer` on a process. */
struct cw_question {
  cw_u64 wants_process, address, inode_address;
  cw_u64 descriptor; /* plus one */
  cw_u32 lookup;
  cw_u32 is_watched;
  cw_u64 start, end, offset;
  cw_u64 is_mapped;
  struct cw_file_identity file;
  struct cw_process_record process;
};

struct cw_device_holder {
  cw_u32 pid;
};

/* Each group has cache lines of its own, as different CPUs write them. */
struct cw_shared {
  cw_u8 is_live[CW_DRIVER_SLOTS];
  cw_u64 capacity;
  cw_u64 watched_cgroup; /* 0 for all */
  cw_u64 watched_pid;    /* 0 for all */
  cw_u64 own_pid_namespace, own_pid_level, own_exe;
  cw_u64 compute_major;
  cw_u64 boot_time; /* nanoseconds since 1970 */
  cw_u64 epoch;     /* the probes refer to nothing that they sent in an earlier one */
  cw_u64 wants_wakeup;
  cw_u64 is_muted; /* while another agent is on duty */
  cw_u64 has_missed_restore;
  cw_u64 first_gap[4];

  cw_u64 last_id, last_load_id;
  cw_u64 second_gap[6];

  cw_u64 waiting, lost;
  cw_u64 promised; /* what large copies that are under way have yet to write */
  struct cw_question question;
  struct cw_account accounts[CW_ACCOUNTS];
};

#ifndef __cplusplus
#define static_assert _Static_assert
#endif
static_assert(sizeof(struct cw_module_record) == 88, "layout");
static_assert(sizeof(struct cw_cookie) == 8, "layout");
static_assert(sizeof(struct cw_stack_record) == 40 + CW_STACK_SIZE, "layout");
static_assert(sizeof(struct cw_piece_record) == 24, "layout");
static_assert(sizeof(struct cw_file_record) == 1368, "layout");
static_assert(sizeof(struct cw_process_record) == 3952, "layout");
static_assert(sizeof(struct cw_shared) == 168400, "layout");
