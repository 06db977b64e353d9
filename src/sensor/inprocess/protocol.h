#pragma once

// What the sensor library and the cuwarden parent share. Both come from one build, as the program
// carries the library, so nothing here is a public interface.

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "sensor/load_calls.h"

namespace cuwarden::protocol {

// "<mode letter><path of the board>"
inline constexpr std::string_view kSettingsVariable = "CUWARDEN_SENSOR";
inline constexpr std::string_view kAuditVariable = "LD_AUDIT";

inline constexpr size_t kBoardPathOffset = kSettingsVariable.size() + 2;

// Room for the thread-local storage of common libraries, so that few programs need the fresh start
// of static_tls.h. Each thread's stack pays for it, so it is small.
inline constexpr std::string_view kTunablesVariable = "GLIBC_TUNABLES";
inline constexpr std::string_view kTlsTunable = "glibc.rtld.optional_static_tls";
inline constexpr uint64_t kTlsReserve = 1536;

enum class Mode : char { kLearn = 'l', kReport = 'r', kEnforce = 'e' };

using Secret = std::array<char, 32>;

enum class NoteKind : uint32_t {
  kEmpty,
  kUnhooked,   // Loads can pass the sensor by.
  kUnentered,  // A helper was started that the sensor cannot enter.
  kGpu,        // The architecture of a GPU.
};

struct Note {
  std::atomic<NoteKind> kind;  // Written last.
  int32_t pid;
  std::array<char, 248> text;
};

struct Route {
  std::array<char, 256> library;
  std::array<char, 320> settings;  // "CUWARDEN_SENSOR=..."
};

struct FileId {
  uint64_t device;
  uint64_t inode;
};

// Memory that all processes of a run map. It tells them how to reach the parent, and takes what
// they must be able to say even when they cannot.
struct Board {
  Secret sensor_secret;  // Keeps other users from sending loads.
  Secret parent_secret;  // Keeps them from posing as a parent that has died.
  // A path works across network namespaces, an abstract name across mount namespaces.
  std::array<char, 108> socket_path;
  std::array<char, 108> abstract_name;
  // Through the temporary folder, and through the parent's descriptors in /proc.
  std::array<Route, 2> routes;
  FileId library_file;
  FileId board_file;
  uint64_t parent_capabilities;  // The route through /proc is closed to a process with fewer.
  std::atomic<int32_t> command_pid;
  std::atomic<uint32_t> command_entered;
  std::atomic<uint64_t> heartbeat;  // Moves while the parent can work.
  std::atomic<uint64_t> lost;       // Loads that the parent never got.
  std::atomic<uint32_t> unhooked;   // Counted apart, in case the notes are full.
  std::atomic<uint32_t> note_count;
  std::array<Note, 64> notes;
};

inline constexpr int kHeartbeatMilliseconds = 250;

// The registers at the first instruction of a load call, and the address that it returns to.
struct CallSite {
  uint64_t return_address;
  uint64_t stack_pointer;
  uint64_t frame_pointer;
};

// To connect, a sensor sends one end of a socket pair in a datagram. Unlike socket(2) and
// connect(2), that is left to jobs which forbid themselves the network.
//
// A connection starts with the sensor's secret, which the parent answers with its own. Then each
// load is a sequence of parts, one for each module. Each header is followed by `path_size` bytes
// of a path, or by the `size` bytes of the module if it `has_bytes`.
struct PartHeader {
  uint64_t address;
  uint64_t size;
  uint64_t driver_address;
  CallSite site;
  uint32_t fault;  // A cw_fault. If it is set, no module follows.
  uint32_t path_size;
  int32_t error_number;
  uint8_t api;
  uint8_t is_path;
  uint8_t is_last;
  uint8_t has_bytes;
};

// A control message with one file descriptor. It starts as cmsghdr does.
struct PassedFile {
  size_t length;
  int level;
  int type;
  int fd;
};

inline constexpr uint32_t kMaxPathSize = 4096;
inline constexpr uint64_t kMaxLoadSize = 2ULL << 30;

// The parent reads a larger module straight from the process, which saves a copy and many wake-ups.
// Where it may not, it answers kRepeat, and gets the bytes through the socket.
inline constexpr uint64_t kMaxSentUnasked = 16 << 10;

enum class Answer : char { kAllow = 'a', kDeny = 'd', kRepeat = 'r' };

}  // namespace cuwarden::protocol
