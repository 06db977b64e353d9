#pragma once

/* Copies a module into the ring, piece by piece. Nothing waits for a page while it holds a place
 * there, because the agent could not read past that place, and the page may never come. */

#include "sensor/ebpf/programs/measure.h"

#define MIN_PIECE_SIZE 1024
#define MAX_COPY_STEPS (1 << 22)
#define MAX_PATH_LENGTH 4096

struct copying {
  __u64 module;
  __u64 at;
  __u64 end; /* for text, the limit */
  __u32 step;
  __u16 account;
  __u16 state;
  __u64 promised;
};

enum outcome { COPIED, NOT_RESIDENT, NO_ROOM };

CW_INLINE void submit_piece(struct cw_piece_record* piece, struct copying* copying, __u32 size,
                            __u32 charged, int is_last) {
  copying->at += size;
  if (copying->promised) {
    copying->promised -= size;
    __sync_fetch_and_sub(&shared.promised, size);
  }
  copying->state = is_last ? CW_PIECE_LAST : CW_PIECE_MORE;
  *piece = (struct cw_piece_record){CW_RECORD_PIECE,  size,          copying->module, charged,
                                    copying->account, copying->state};
  bpf_ringbuf_submit(piece, wakeup_flag());
}

/* A reservation's size must be a constant, so there are a few sizes to choose from. */
#define WITH_ROOM_FOR(size, copy, copying)                        \
  ((size) <= MIN_PIECE_SIZE ? copy(copying, size, MIN_PIECE_SIZE) \
   : (size) <= (4 << 10)    ? copy(copying, size, 4 << 10)        \
   : (size) <= (16 << 10)   ? copy(copying, size, 16 << 10)       \
   : (size) <= (64 << 10)   ? copy(copying, size, 64 << 10)       \
                            : copy(copying, size, CW_MAX_PIECE_SIZE))

CW_INLINE enum outcome copy_bytes_into(struct copying* copying, __u64 size, const __u64 room) {
  struct cw_piece_record* piece = RESERVE(sizeof *piece + room);
  if (!piece) return NO_ROOM;
  barrier_var(size);
  if (size > room || bpf_probe_read_user(piece + 1, size, (void*)copying->at)) {
    bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
    return NOT_RESIDENT;
  }
  submit_piece(piece, copying, size, 0, copying->at + size == copying->end);
  return COPIED;
}

/* The last byte of `size` is always read again, since a NUL is written over it. */
CW_INLINE enum outcome copy_text_into(struct copying* copying, __u64 size, const __u64 room) {
  struct cw_piece_record* piece = RESERVE(sizeof *piece + room);
  if (!piece) return NO_ROOM;
  barrier_var(size);
  const long length =
      size > room ? -1 : bpf_probe_read_user_str(piece + 1, size, (void*)copying->at);
  if (length <= 0 || !charge(copying->account, room)) {
    bpf_ringbuf_discard(piece, BPF_RB_NO_WAKEUP);
    return length <= 0 ? NOT_RESIDENT : NO_ROOM;
  }
  submit_piece(piece, copying, length - 1, room, (__u64)length < size);
  return COPIED;
}

VERIFIED_ALONE int copy_bytes_piece(struct copying* copying, __u64 size) {
  return copying ? WITH_ROOM_FOR(size, copy_bytes_into, copying) : NO_ROOM;
}

VERIFIED_ALONE int copy_text_piece(struct copying* copying, __u64 size) {
  return copying ? WITH_ROOM_FOR(size, copy_text_into, copying) : NO_ROOM;
}

static long touch_page(__u32 index, const __u64* first_page) {
  char byte;
  return !READ_USER(byte, *first_page + index * PAGE_SIZE);
}

VERIFIED_ALONE int make_resident(__u64 address, __u64 size) {
  __u64 first_page = address & ~(PAGE_SIZE - 1ULL);
  bpf_loop((address + size - first_page + PAGE_SIZE - 1) / PAGE_SIZE, touch_page, &first_page, 0);
  return 0;
}

CW_INLINE long settle(struct copying* copying, enum outcome outcome) {
  if (outcome == NOT_RESIDENT) copying->state = CW_PIECE_TRUNCATED;
  if (outcome == NO_ROOM) copying->state = CW_PIECE_LOST;
  return copying->state != CW_PIECE_MORE;
}

static long copy_bytes_step(__u32 index, struct copying* copying) {
  const __u64 left = copying->end - copying->at;
  const __u64 size = left >= CW_MAX_PIECE_SIZE ? CW_MAX_PIECE_SIZE
                     : left >= (64 << 10)      ? 64 << 10
                     : left >= (16 << 10)      ? 16 << 10
                     : left >= (4 << 10)       ? 4 << 10
                     : left >= MIN_PIECE_SIZE  ? MIN_PIECE_SIZE
                                               : left;
  /* After one miss, more are likely, and each would waste its room in the ring. */
  if (copying->step) make_resident(copying->at, size);
  const enum outcome outcome = copy_bytes_piece(copying, size);
  if (outcome != NOT_RESIDENT) {
    copying->step = copying->step ? 1 : 0;
    return settle(copying, outcome);
  }
  /* Pages can be taken away again at once when memory is short. */
  return ++copying->step <= 3 ? 0 : settle(copying, outcome);
}

/* It brings in no page past the NUL: the caller may have other plans for that. */
static long copy_text_step(__u32 index, struct copying* copying) {
  char first, second;
  __u64 size = copying->step;
  if (copying->at >= copying->end) {
    copying->state = CW_PIECE_OVERSIZED;
    return 1;
  }
  if (!READ_USER(first, copying->at) || (first && !READ_USER(second, copying->at + 1))) {
    return settle(copying, NOT_RESIDENT);
  }
  enum outcome outcome = copy_text_piece(copying, size);
  if (outcome == NOT_RESIDENT) {
    size = ((copying->at + 1) | (PAGE_SIZE - 1)) + 1 - copying->at;
    outcome = copy_text_piece(copying, size > PAGE_SIZE ? PAGE_SIZE : size);
    copying->step = PAGE_SIZE;
  } else if (size < CW_MAX_PIECE_SIZE) {
    copying->step = size * 4;
  }
  return settle(copying, outcome);
}

/* Tells the agent that no more of the module will come. Gives 0. */
CW_INLINE int give_up(const struct cw_module_record* module, enum cw_piece_state state) {
  struct cw_piece_record end = {
      CW_RECORD_PIECE, 0, module->id, 0, module->account, is_dying() ? CW_PIECE_CANCELLED : state};
  bpf_ringbuf_output(&ring, &end, sizeof end, wakeup_flag());
  return 0;
}

/* Gives whether all of it was copied, and then sets the size of text. */
VERIFIED_ALONE int copy_module(struct cw_module_record* module) {
  if (!module) return 0;
  struct copying copying = {module->id, module->address, module->address + module->size,
                            0,          module->account, CW_PIECE_MORE};
  if (!module->size) {
    copying.end += module->origin == CW_ORIGIN_PATH ? MAX_PATH_LENGTH : CW_MAX_MODULE_SIZE;
    copying.step = MIN_PIECE_SIZE;
  }
  if (module->size > CW_MAX_PIECE_SIZE) {
    copying.promised = module->size;
    __sync_fetch_and_add(&shared.promised, copying.promised);
  }
  /* Older verifiers check only a loop's first round, and delete what its known values rule out. */
  bpf_probe_read_kernel(&copying, sizeof copying, &copying);
  if (module->size) {
    bpf_loop(MAX_COPY_STEPS, copy_bytes_step, &copying, 0);
  } else {
    bpf_loop(MAX_COPY_STEPS, copy_text_step, &copying, 0);
  }
  module->size = copying.at - module->address;
  if (copying.state == CW_PIECE_LAST) return 1;
  __sync_fetch_and_sub(&shared.promised, copying.promised);
  return give_up(module, copying.state == CW_PIECE_MORE ? CW_PIECE_LOST : copying.state);
}
