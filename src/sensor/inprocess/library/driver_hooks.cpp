#include "sensor/inprocess/library/driver_hooks.h"

#include <utility>

#include "sensor/inprocess/library/capture.h"
#include "sensor/inprocess/library/connection.h"
#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {
namespace {

using Word = uintptr_t;

constexpr int kCudaSuccess = 0;
constexpr int kCudaErrorNotPermitted = 800;

// Drivers open in one process at the same time, as with dlmopen or a shim before the real one.
constexpr size_t kMaxDrivers = 8;

// Hooks are numbered: first the load calls, then the calls that hand out addresses.
constexpr size_t kLoadCount = kLoadCalls.size();
constexpr std::array<std::string_view, 3> kLookUpNames = {"cuGetProcAddress", "cuGetProcAddress_v2",
                                                          "cuGetExportTable"};
constexpr size_t kExportTableHook = kLoadCount + 2;
constexpr size_t kHookCount = kLoadCount + kLookUpNames.size();

constexpr bool is_exported(size_t hook) {
  return hook >= kLoadCount || kLoadCalls[hook].is_exported();
}

constexpr std::string_view name_of(size_t hook) {
  return hook < kLoadCount ? kLoadCalls[hook].name : kLookUpNames[hook - kLoadCount];
}

// No hooked call has more than eight arguments, and all are integers or pointers. Passing on more
// than a call has is harmless.
using Entry = int (*)(Word, Word, Word, Word, Word, Word, Word, Word);

struct Driver {
  bool in_use = false;
  LoadedObject object;
  std::array<Word, kHookCount> real{};
  std::atomic<int32_t> patching_pid{0};
  std::atomic<bool> noted_gpus{false};
};

constinit std::array<Driver, kMaxDrivers> drivers;

Word hook_address(size_t driver, size_t hook);

void note_unhooked(std::string_view what, std::string_view name) {
  decltype(protocol::Note::text) text;
  post_note(protocol::NoteKind::kUnhooked,
            (TextBuilder(text.data(), text.size()) << what << name).view());
}

// Only `learn` does this. It learns nothing until the driver is initialised.
void note_gpus(Driver& driver) {
  constexpr int kMajorAttribute = 75;
  constexpr int kMinorAttribute = 76;
  auto* attribute = pointer_to<int(int*, int, int)>(driver.object.address("cuDeviceGetAttribute"));
  if (attribute == nullptr || driver.noted_gpus) return;
  auto* get_count = pointer_to<int(int*)>(driver.object.address("cuDeviceGetCount"));
  int count = 0;
  if (get_count == nullptr || get_count(&count) != kCudaSuccess) return;
  driver.noted_gpus = true;
  for (int device = 0, major = 0, minor = 0; device < count; ++device) {
    if (attribute(&major, kMajorAttribute, device) != kCudaSuccess ||
        attribute(&minor, kMinorAttribute, device) != kCudaSuccess) {
      continue;
    }
    std::array<char, 32> text;
    TextBuilder arch(text.data(), text.size());
    post_note(protocol::NoteKind::kGpu, (arch << "sm_" << uint64_t{10} * major + minor).view());
  }
}

bool is_hook(Word address) {
  for (size_t i = 0; i < kMaxDrivers * kHookCount; ++i) {
    if (address == hook_address(i / kHookCount, i % kHookCount)) return true;
  }
  return false;
}

// cuGetProcAddress has its own list of addresses, which the symbol table does not affect.
void replace_address(size_t driver, std::string_view name, Word& address) {
  for (size_t hook = 0; hook < kHookCount; ++hook) {
    if (is_exported(hook) && address == drivers[driver].real[hook]) {
      address = hook_address(driver, hook);
      return;
    }
  }
  for (size_t hook = 0; hook < kHookCount; ++hook) {
    if (name == name_of(hook) && !is_hook(address)) {
      note_unhooked("the driver gave out an unknown version of ", name);
    }
  }
}

// The runtime checks a table's address, so its slots are changed where they are. The driver's own
// code does not call through them, so no load is seen twice.
void patch_table(size_t index, std::string_view id, Word* table) {
  Driver& driver = drivers[index];
  // One thread must not make the page read-only again while another writes. A holder with another
  // pid is a thread that a fork left behind.
  const int32_t pid = own_pid();
  while (driver.patching_pid.exchange(pid) == pid) call(SYS_sched_yield);
  for (size_t hook = 0; hook < kLoadCount; ++hook) {
    const LoadCall& load = kLoadCalls[hook];
    // A table starts with its size.
    if (load.table != id || (load.slot + 1) * sizeof(Word) > table[0]) continue;
    Word& slot = table[load.slot];
    if (slot == 0 || is_hook(slot)) continue;
    driver.real[hook] = slot;
    if (!driver.object.overwrite(slot, hook_address(index, hook))) {
      note_unhooked("the sensor could not take over ", name_of(hook));
    }
  }
  driver.patching_pid = 0;
}

Entry real_entry(size_t index, size_t hook) {
  return reinterpret_cast<Entry>(pointer_to<void>(drivers[index].real[hook]));
}

// A frame starts with the caller's frame pointer, and the return address follows.
[[gnu::noinline]] bool may_load(size_t index, size_t hook, Word first, Word second, Word frame,
                                const PathFile* file = nullptr) {
  Driver& driver = drivers[index];
  const LoadInput input = kLoadCalls[hook].input;
  const Word* saved = pointer_to<const Word>(frame);
  if (settings().mode == protocol::Mode::kLearn) note_gpus(driver);
  return report_load({static_cast<uint8_t>(hook),
                      file,
                      input == LoadInput::kModuleFirst ? first : second,
                      driver.real[hook],
                      {saved[1], address_of(saved + 1), saved[0]}});
}

// The file stays open for the driver, so here the hook cannot end in a tail call.
[[gnu::noinline]] int load_by_path(size_t index, size_t hook, const std::array<Word, 8>& with,
                                   Word frame) {
  const PathFile file(with[1]);
  const bool enforces = settings().mode == protocol::Mode::kEnforce;
  if (!may_load(index, hook, with[0], with[1], frame, &file) ||
      (enforces && !file.check_unchanged()))
    return kCudaErrorNotPermitted;
  const int result = real_entry(index, hook)(with[0], file.path_for_driver(), with[2], with[3],
                                             with[4], with[5], with[6], with[7]);
  return file.check_unchanged() || !enforces ? result : kCudaErrorNotPermitted;
}

[[gnu::noinline]] void take_over_result(size_t index, size_t hook, Word first, Word second) {
  if (first == 0 || second == 0) return;
  if (hook == kExportTableHook) {
    Word* table = *pointer_to<Word*>(first);
    const std::string_view id(pointer_to<const char>(second), kRuntimeTable.size());
    if (table != nullptr) patch_table(index, id, table);
  } else if (Word& address = *pointer_to<Word>(second); address != 0) {
    replace_address(index, pointer_to<const char>(first), address);
  }
}

template <size_t kIndex>
int hook_entry(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h) {
  constexpr size_t kDriver = kIndex / kHookCount;
  constexpr size_t kHook = kIndex % kHookCount;
  if constexpr (kHook < kLoadCount &&
                kLoadCalls[kHook % kLoadCount].input == LoadInput::kPathSecond) {
    return load_by_path(kDriver, kHook, {a, b, c, d, e, f, g, h},
                        address_of(__builtin_frame_address(0)));
  } else if constexpr (kHook < kLoadCount) {
    if (!may_load(kDriver, kHook, a, b, address_of(__builtin_frame_address(0))))
      return kCudaErrorNotPermitted;
    // A tail call, so that an agent on the same machine sees the true caller too.
    return real_entry(kDriver, kHook)(a, b, c, d, e, f, g, h);
  } else {
    const int result = real_entry(kDriver, kHook)(a, b, c, d, e, f, g, h);
    if (result == kCudaSuccess) take_over_result(kDriver, kHook, a, b);
    return result;
  }
}

template <size_t... kIndexes>
constexpr std::array<Entry, sizeof...(kIndexes)> hook_entries(
    std::index_sequence<kIndexes...> /*indexes*/) {
  return {hook_entry<kIndexes>...};
}

Word hook_address(size_t driver, size_t hook) {
  static constexpr auto kEntries =
      hook_entries(std::make_index_sequence<kMaxDrivers * kHookCount>());
  return address_of(kEntries[driver * kHookCount + hook]);
}

// Libraries that only pass calls on to the driver have load calls too, and would report each load a
// second time. A driver has its usual name, or else the debugger's interface.
bool is_driver(const LoadedObject& object, std::string_view path) {
  bool loads = false;
  for (size_t hook = 0; is_exported(hook); ++hook) {
    loads = loads || object.find(name_of(hook)) != nullptr;
  }
  const std::string_view file = after(path, path.rfind('/') + 1);
  return loads && (object.soname().starts_with("libcuda.so") || file.starts_with("libcuda.so") ||
                   object.find("cudbgApiInit") != nullptr);
}

}  // namespace

uintptr_t hook_if_driver(const LoadedObject& object, std::string_view path) {
  if (!is_driver(object, path)) return 0;
  size_t index = 0;
  while (index < kMaxDrivers && drivers[index].in_use) ++index;
  if (index == kMaxDrivers) {
    note_unhooked("one process opened too many drivers, among them ", path);
    return 0;
  }
  Driver& driver = drivers[index];
  driver.in_use = true;
  driver.object = object;
  for (size_t hook = 0; hook < kHookCount; ++hook) {
    Elf64_Sym* symbol = is_exported(hook) ? object.find(name_of(hook)) : nullptr;
    driver.real[hook] = symbol != nullptr ? object.address(*symbol) : 0;
    if (symbol != nullptr && !object.redirect(*symbol, hook_address(index, hook))) {
      note_unhooked("the sensor could not take over the load calls of ", path);
    }
  }
  // Now, since a job may forbid itself all new sockets once it has its driver.
  if (settings().board != nullptr) Connection().open();
  return index + 1;
}

void release_driver(uintptr_t handle) {
  // This also runs at exit, while other threads may still load. So the addresses stay.
  if (handle != 0 && handle <= kMaxDrivers) drivers[handle - 1].in_use = false;
}

}  // namespace cuwarden::sensor
