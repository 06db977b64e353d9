/* The programs that run in the kernel. */

#include "sensor/ebpf/programs/capture.h"
#include "sensor/ebpf/programs/paths.h"
#include "sensor/ebpf/programs/processes.h"

/* The kernel lends its tracing helpers only to programs under a licence that it knows. */
char probes_license[] SEC("license") = "Dual MIT/GPL";

struct load {
  struct cw_module_record module;
  struct cw_call_registers registers;
  __u64 list;
};

CW_INLINE void report_bad_wrapper(struct cw_module_record* module) {
  module->fault = CW_FAULT_BAD_WRAPPER;
  module->size = module->charge = module->origin = module->may_be_repeated = module->is_hashed = 0;
  module->file = module->caller = module->repeats = module->is_left_in_file = 0;
  start_module(module);
}

static long capture_prelinked(__u32 index, struct load* load) {
  if (!READ_USER(load->module.address, load->list + index * sizeof(__u64)) ||
      index + 2 >= CW_MAX_MODULES_PER_LOAD) {
    report_bad_wrapper(&load->module);
    return 1;
  }
  if (!load->module.address) return 1;
  capture_module(&load->module, &load->registers);
  return 0;
}

CW_INLINE void capture_buffer(struct load* load) {
  struct cw_wrapper wrapper = {};
  if (READ_USER(wrapper.magic, load->module.address) && wrapper.magic == CW_WRAPPER_MAGIC) {
    if (!READ_USER(wrapper, load->module.address) ||
        (wrapper.version != 1 && wrapper.version != 2)) {
      report_bad_wrapper(&load->module);
      return;
    }
    load->module.address = wrapper.fatbin;
    if (wrapper.version == 2) load->list = wrapper.prelinked;
  }
  capture_module(&load->module, &load->registers);
  if (load->list) bpf_loop(CW_MAX_MODULES_PER_LOAD, capture_prelinked, load, 0);
}

/* The driver's own calls of an inner function pass on a load that a probe has seen already. */
CW_INLINE int is_called_by_driver(struct cw_cookie cookie, __u64 function, __u64 stack) {
  const __u64 start = (function / CW_CODE_UNIT - cookie.code_before) * CW_CODE_UNIT;
  const __u64 size = ((__u64)cookie.code_before + cookie.code_after) * CW_CODE_UNIT;
  __u64 return_address = 0;
  return size && READ_USER(return_address, stack) && return_address - start < size;
}

SEC("uprobe.s")
int on_load_call(struct pt_regs* registers) {
  const __u64 packed = bpf_get_attach_cookie(registers);
  struct cw_cookie cookie;
  __builtin_memcpy(&cookie, &packed, sizeof cookie);
  __u64 first = registers->di;
  __u64 second = registers->si;
  /* Or the compiler chooses between their addresses, which older verifiers refuse. */
  barrier_var(first);
  barrier_var(second);
  if (shared.is_muted || !shared.is_live[cookie.slot] ||
      is_called_by_driver(cookie, registers->ip, registers->sp)) {
    return 0;
  }
  struct load load = {{.kind = CW_RECORD_MODULE,
                       .time = bpf_ktime_get_boot_ns(),
                       .address = cookie.input_is_first ? first : second,
                       .account = bpf_get_current_cgroup_id() % CW_ACCOUNTS,
                       .api = cookie.api},
                      {registers->sp, registers->bp}};
  if (!find_process(&load.module.process)) return 0;
  load.module.load_id = __sync_fetch_and_add(&shared.last_load_id, 1) + 1;
  if (cookie.takes_path) {
    capture_path(&load.module);
  } else {
    capture_buffer(&load);
  }
  return 0;
}

/* For probes that are placed only for what the kernel does in placing them. */
SEC("uprobe")
int do_nothing(struct pt_regs* registers) {
  return 0;
}

struct {
  __uint(type, BPF_MAP_TYPE_RINGBUF);
  __uint(max_entries, 1 << 16);
} restored_pids SEC(".maps");

/* CAP_SYS_ADMIN and CAP_CHECKPOINT_RESTORE. CRIU needs one of them. */
#define RESTORING_CAPABILITIES (1ULL << 21 | 1ULL << 40)

/* A child of CRIU becomes the saved process without an exec. It takes that one's name once its
 * memory is in place, and only then gives up its privileges. */
SEC("raw_tp/task_rename")
int on_rename(struct bpf_raw_tracepoint_args* context) {
  struct task_struct* task = (void*)context->args[0];
  char name[4] = {};
  bpf_core_read(name, sizeof name, &task->comm);
  if (name[0] != 'c' || name[1] != 'r' || name[2] != 'i' || name[3] != 'u') return 0;
  if (BPF_CORE_READ_BITFIELD_PROBED(task, in_execve)) return 0;
  __u64 capabilities = 0;
  BPF_CORE_READ_INTO(&capabilities, task, real_cred, cap_effective);
  if (!(capabilities & RESTORING_CAPABILITIES)) return 0;
  __u32 pid = pid_of(task);
  if (pid && bpf_ringbuf_output(&restored_pids, &pid, sizeof pid, 0) && is_watched((__u64)task))
    shared.has_missed_restore = 1;
  return 0;
}

/* The agent runs this on itself first, to teach the others how it sees the machine. */
CW_INLINE void meet_agent(struct task_struct* task) {
  struct pid* pid = BPF_CORE_READ(task, thread_pid);
  shared.own_pid_level = BPF_CORE_READ(pid, level);
  struct upid* own = pid_at(pid, shared.own_pid_level);
  shared.own_pid_namespace = (__u64)BPF_CORE_READ(own, ns);
  shared.own_exe = (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
}

SEC("iter/task")
int answer(struct bpf_iter__task* context) {
  struct task_struct* task = context->task;
  struct cw_question* question = &shared.question;
  /* A thread that has ended has no memory, though the others may go on. */
  if (!task || !BPF_CORE_READ(task, mm) || question->lookup != CW_LOOKUP_NO_PROCESS) return 0;
  if (!shared.own_pid_namespace) meet_agent(task);
  __u64 address = 0;
  bpf_probe_read_kernel(&address, sizeof address, &task);
  question->lookup = CW_LOOKUP_FOUND;
  question->is_watched = is_watched(address);
  if (question->wants_process) describe_process(&question->process, (void*)address);
  if (question->inode_address) {
    struct inode* inode = (void*)question->inode_address;
    question->is_mapped = BPF_CORE_READ(inode, i_mapping, i_mmap.rb_root.rb_node) != 0;
    identify(&question->file, inode);
  }
  if (question->descriptor) {
    struct file* file = file_of((void*)address, (int)question->descriptor - 1);
    identify(&question->file, BPF_CORE_READ(file, f_path.dentry, d_inode));
  }
  if (question->address) {
    struct region region = {};
    try_region(task, question->address, &region);
    struct file* file = (void*)region.file;
    question->lookup = region.lookup;
    question->start = region.start;
    question->end = region.end;
    question->offset = region.offset;
    identify(&question->file, BPF_CORE_READ(file, f_inode));
  }
  return 0;
}

/* Monitoring tools and display servers open NVIDIA's other devices; only CUDA and OpenCL open
 * this one. */
CW_INLINE int is_compute_device(struct file* file) {
  const char wanted[] = "nvidia-uvm";
  char name[sizeof wanted + 1] = {};
  if (shared.compute_major && file->f_inode->i_rdev == shared.compute_major << 20) return 1;
  bpf_probe_read_kernel_str(name, sizeof name, BPF_CORE_READ(file, f_path.dentry, d_name.name));
  int differences = 0;
#pragma unroll
  for (unsigned i = 0; i < sizeof wanted; ++i) differences |= name[i] ^ wanted[i];
  return !differences;
}

SEC("iter/task_file")
int list_holders(struct bpf_iter__task_file* context) {
  struct task_struct* task = context->task;
  struct file* file = context->file;
  if (!task || !file || (file->f_inode->i_mode & S_IFMT) != S_IFCHR || !is_compute_device(file)) {
    return 0;
  }
  const struct cw_device_holder holder = {pid_of(task)};
  bpf_seq_write(context->meta->seq, &holder, sizeof holder);
  return 0;
}
