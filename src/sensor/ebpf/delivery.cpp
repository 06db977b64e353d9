#include "sensor/ebpf/delivery.h"

#include <sys/uio.h>

#include <future>

#include "base/module_bytes.h"
#include "gpucode/module_reader.h"

namespace cuwarden {
namespace {

constexpr unsigned kMaxTenantIoThreads = 64;
constexpr size_t kMaxWaitingToOpen = 4096;
// Enough for the largest module on a slow network.
constexpr std::chrono::seconds kTenantIoLimit(30);
// Text is told by its first token, which comments can precede.
constexpr size_t kTextStartSize = 64 << 10;
constexpr uint64_t kFilePieceSize = 4 << 20;

Format format_of_copy(ModuleCopy& copy) {
  const std::string magic = copy.start(64);
  return format_of(content_of(magic) == CW_TEXT ? copy.start(kTextStartSize) : magic);
}

std::optional<Origin> origin_of(const cw_module_record& record) {
  if (record.origin == CW_ORIGIN_MAPPING) return Origin::kMapping;
  if (record.origin == CW_ORIGIN_MEMORY) return Origin::kMemory;
  return record.origin == CW_ORIGIN_PATH ? std::optional(Origin::kPath) : std::nullopt;
}

Result<std::shared_ptr<Buffer>> read_memory(pid_t pid, uint64_t address, uint64_t size) {
  auto buffer = std::make_shared<Buffer>();
  TRY(buffer->resize(size));
  const iovec ours{buffer->data(), size};
  const iovec theirs{reinterpret_cast<void*>(address), size};  // NOLINT(performance-no-int-to-ptr)
  if (process_vm_readv(pid, &ours, 1, &theirs, 1, 0) != static_cast<ssize_t>(size)) return Error{};
  return buffer;
}

// Most modules are known by their digest, and so need never be in memory whole.
template <class Read>
Status hash_in_pieces(const Read& read, FilePart whole, FirstCopy& first) {
  Sha256 hash;
  for (uint64_t done = 0; done < whole.size; done += kFilePieceSize) {
    const auto piece =
        TRY(read({whole.offset + done, std::min(kFilePieceSize, whole.size - done)}));
    if (done == 0) first.format = format_of(piece->bytes());
    hash.add(piece->bytes());
  }
  first.digest = hash.digest();
  first.is_hashed = true;
  return Ok{};
}

}  // namespace

Delivery::Delivery(Probes& probes, TenantFiles& files, CallerFiles& callers,
                   HostLibraries& libraries, LoadHandler& handler)
    : probes_(probes),
      files_(files),
      callers_(callers),
      libraries_(libraries),
      handler_(handler),
      whole_reads_(probes.shared().capacity),
      openers_(kMaxTenantIoThreads),
      tenant_io_(kMaxTenantIoThreads) {}

// A tenant that stalls its own files or memory must not get its later loads past us in silence.
template <class T>
Result<T> Delivery::without_hanging(const HostProcess& process, std::function<Result<T>()> work) {
  const uint64_t lane = process.ref.cgroup_id;
  if (const std::lock_guard lock(mutex_); stalled_cgroups_.contains(lane))
    return fail("its file system does not answer");
  auto task = std::make_shared<std::packaged_task<Result<T>()>>(std::move(work));
  auto result = task->get_future();
  tenant_io_.post(lane, [task] { (*task)(); });
  if (result.wait_for(kTenantIoLimit) == std::future_status::ready) return result.get();
  // More is refused at once for as long as this work hangs.
  const std::lock_guard lock(mutex_);
  stalled_cgroups_.insert(lane);
  tenant_io_.post(lane, [this, lane] {
    const std::lock_guard recovered(mutex_);
    stalled_cgroups_.erase(lane);
  });
  return fail("its file system does not answer");
}

std::shared_ptr<PathLoad> Delivery::prepare(const Capture& capture, bool is_new_process) {
  const bool has_path = capture.record.origin == CW_ORIGIN_PATH && capture.copy;
  auto path = has_path ? std::make_shared<PathLoad>(capture, probes_, files_) : nullptr;
  const uint64_t lane = capture.process->ref.cgroup_id;
  if ((path || is_new_process) && openers_.waiting_in(lane) < kMaxWaitingToOpen) {
    openers_.post(lane, [this, path, process = capture.process] {
      files_.hold_root_of(*process);
      if (path) path->open_early();
    });
  }
  return path;
}

std::optional<cw_loss> Delivery::deliver(const Capture& capture,
                                         const std::shared_ptr<PathLoad>& path) {
  const cw_module_record& record = capture.record;
  const uint64_t time = atomically(probes_.shared().boot_time) + record.time;
  Load load{.api = kLoadCalls.at(record.api).name,
            .id = record.load_id,
            .time = Time(std::chrono::milliseconds(time / 1'000'000)),
            .ref = capture.process->ref,
            .process = capture.process->process,
            .caller = caller_of(capture)};
  const auto charged = std::make_shared<Charge>(probes_.shared(), record.account, record.charge);
  load.lease = charged;
  LoadedModule& module = load.modules.emplace_back();
  module.origin = origin_of(record);
  if (capture.file && module.origin == Origin::kMapping) module.path = capture.file->path;

  if (record.fault != CW_FAULT_NONE) {
    module.fault = fault_text(static_cast<cw_fault>(record.fault));
  } else if (path) {
    if (!take_path(capture, path, *charged, module)) return CW_LOSS_TOO_LARGE;
  } else if (capture.copy) {
    if (!(record.is_hashed != 0 ? take_digest(capture, module) : take_copy(capture, module)))
      return CW_LOSS_NO_WORKER;
  } else if (!take_repeat(capture, module) && !take_from_file(capture, module)) {
    return CW_LOSS_FILE_GONE;
  }
  if (module.origin == Origin::kMemory) module.find_provenance = [] { return Provenance::kMemory; };
  if (module.origin == Origin::kMapping && capture.file) add_provenance_of_mapping(capture, module);
  const auto loss = std::make_shared<std::atomic<cw_loss>>(CW_LOSS_NO_WORKER);
  if (module.bytes && (!capture.copy || record.is_hashed != 0)) {
    const cw_loss gone = capture.copy || module.is_repeat ? CW_LOSS_MEMORY_GONE : CW_LOSS_FILE_GONE;
    module.bytes = [read = std::move(module.bytes), loss, gone] {
      const auto bytes = read();
      if (!bytes) *loss = gone;
      return bytes;
    };
  }
  if (handler_.on_load(std::move(load)) == LoadHandler::Answer::kUnchecked) return loss->load();
  return std::nullopt;
}

bool Delivery::take_copy(const Capture& capture, LoadedModule& module) {
  const auto digest = capture.copy->digest();
  if (!digest) return false;
  module.digest = *digest;
  module.size = capture.record.size;
  module.format = format_of_copy(*capture.copy);
  module.bytes = [copy = capture.copy] {
    const auto bytes = copy->bytes();
    return bytes ? std::optional(*bytes) : std::nullopt;
  };
  if (capture.first) {
    capture.first->digest = *digest;
    capture.first->format = module.format;
    capture.first->is_hashed = true;
  }
  return true;
}

bool Delivery::take_digest(const Capture& capture, LoadedModule& module) {
  const std::string hashed = capture.copy->start(sizeof(cw_hashed_module));
  module.digest = read_at<Digest>(hashed, offsetof(cw_hashed_module, digest));
  if (!module.digest) return false;
  module.size = capture.record.size;
  module.format = format_of(Bytes(hashed).substr(offsetof(cw_hashed_module, start)));
  module.bytes = read_from_caller(capture, *module.digest);
  return true;
}

bool Delivery::take_from_file(const Capture& capture, LoadedModule& module) {
  if (!capture.file) return false;
  const auto read = [this, process = capture.process, file = capture.file](FilePart part) {
    return callers_.read(*process, *file, part);
  };
  const FilePart whole{capture.record.offset, capture.record.size};
  const Status hashed = without_hanging<Ok>(
      *capture.process, [=, first = capture.first] { return hash_in_pieces(read, whole, *first); });
  if (!hashed || !take_repeat(capture, module)) return false;
  module.is_repeat = false;
  module.bytes = read_again(capture, *module.digest, [=] { return read(whole); });
  return true;
}

bool Delivery::take_repeat(const Capture& capture, LoadedModule& module) {
  const bool is_hashed = capture.first->is_hashed;
  if (!is_hashed) return false;
  module.digest = capture.first->digest;
  module.size = capture.record.size;
  module.format = capture.first->format;
  module.is_repeat = true;
  module.bytes = read_from_caller(capture, *module.digest);
  return true;
}

std::function<std::optional<Bytes>()> Delivery::read_from_caller(const Capture& capture,
                                                                 Digest digest) {
  return read_again(capture, digest, [pid = capture.process->process.pid, record = capture.record] {
    return read_memory(pid, record.address, record.size);
  });
}

std::function<std::optional<Bytes>()> Delivery::read_again(const Capture& capture, Digest digest,
                                                           std::function<Result<Kept>()> read) {
  return
      [this, process = capture.process, size = capture.record.size, digest, read = std::move(read),
       share = ByteBudget::Share(), kept = Kept()]() mutable -> std::optional<Bytes> {
        if (kept) return kept->bytes();
        // A small module must not wait behind its neighbours' large ones.
        if (!share && size > kFilePieceSize) share = whole_reads_.take(size);
        const auto copy = without_hanging<Kept>(*process, read);
        if (!copy || sha256((*copy)->bytes()) != digest) return std::nullopt;
        kept = *copy;
        return kept->bytes();
      };
}

bool Delivery::take_path(const Capture& capture, const std::shared_ptr<PathLoad>& path,
                         Charge& charged, LoadedModule& module) {
  const HostProcess& process = *capture.process;
  const auto size = without_hanging<uint64_t>(process, [path] { return path->size(); });
  if (size && cw_is_too_large(probes_.shared().capacity, *size) != 0) return false;
  // It takes as much room as a module from memory would, or else waits for its turn.
  const auto share = size && !charged.add(*size) ? whole_reads_.take(*size) : nullptr;
  const auto kept =
      size ? without_hanging<Kept>(process, [path] { return path->read(); }) : size.error();
  module.path = path->path();
  if (!kept) {
    module.fault = kept.error().message;
    return true;
  }
  const Bytes bytes = (*kept)->bytes();
  const auto place = without_hanging<FilePlace>(process, [path] { return path->place(); });
  if (place) module.find_provenance = provenance_finder(capture.process, *place);
  module.digest = sha256(bytes);
  module.size = bytes.size();
  module.format = format_of(bytes);
  module.bytes = [buffer = *kept, share] { return buffer->bytes(); };
  return true;
}

ProvenanceFinder Delivery::provenance_finder(const std::shared_ptr<const HostProcess>& process,
                                             FilePlace file) {
  return [this, process, file] {
    const auto found = without_hanging<Provenance>(*process, [this, process, file] {
      return provenance_of(file, *process, files_, atomically(probes_.shared().boot_time));
    });
    return found ? std::optional(*found) : std::nullopt;
  };
}

void Delivery::add_provenance_of_mapping(const Capture& capture, LoadedModule& module) {
  const cw_module_record& record = capture.record;
  // A process can write to its private mapping of any file. Nothing if that cannot be told.
  const auto is_as_in_file = [this, process = capture.process, file = capture.file,
                              is_stable = record.may_be_repeated != 0 || record.repeats != 0,
                              whole = FilePart{record.offset, record.size},
                              digest = module.digest]() -> std::optional<bool> {
    if (is_stable) return true;
    const auto in_file = without_hanging<Digest>(*process, [=, this]() -> Result<Digest> {
      FirstCopy hashed;
      TRY(hash_in_pieces([&](FilePart part) { return callers_.read(*process, *file, part); }, whole,
                         hashed));
      return hashed.digest;
    });
    return in_file ? std::optional(*in_file == digest) : std::nullopt;
  };
  if (HostLibraries::may_be_one(capture.file->path)) {
    module.is_host_driver = [this, file = capture.file, is_as_in_file] {
      return libraries_.has(*file) && is_as_in_file().value_or(false);
    };
  }
  module.find_provenance = [is_as_in_file, is_host_driver = module.is_host_driver,
                            of_file = provenance_finder(capture.process, place_of(*capture.file))] {
    if (is_host_driver && is_host_driver()) return std::optional(Provenance::kHost);
    const std::optional<Provenance> found = of_file();
    if (found != Provenance::kImage) return found;
    const std::optional<bool> is_same = is_as_in_file();
    if (!is_same) return std::optional<Provenance>();
    return std::optional(*is_same ? Provenance::kImage : Provenance::kMemory);
  };
}

// The work may outlive the load, so it holds what it uses.
Caller Delivery::caller_of(const Capture& capture) {
  const auto hash = [this, process = capture.process](std::function<Result<Digest>()> work) {
    const auto digest = without_hanging<Digest>(*process, std::move(work));
    return digest ? std::optional(*digest) : std::nullopt;
  };
  Caller caller;
  caller.library_digest = [this, hash, process = capture.process](std::string_view library,
                                                                  Digest wanted) {
    return hash([this, process, library, wanted] {
      return callers_.digest_of_library(*process, library, wanted);
    });
  };
  if (!capture.caller) return caller;
  caller.path = capture.caller->path;
  caller.find_provenance = provenance_finder(capture.process, place_of(*capture.caller));
  caller.digest = [this, hash, process = capture.process, file = capture.caller] {
    return hash([this, process, file] { return callers_.digest_of(*process, *file); });
  };
  if (!capture.stack) return caller;
  caller.frames = [this, process = capture.process, file = capture.caller, stack = capture.stack] {
    return without_hanging<std::string>(*process, [this, process, file, stack] {
      return callers_.frames_within(*process, *file, *stack);
    });
  };
  return caller;
}

}  // namespace cuwarden
