#include "identity/users.h"

#include <chrono>
#include <map>
#include <mutex>

#include "base/text.h"
#include "sensor/ebpf/host_drivers.h"
#include "sensor/ebpf/tenant_files.h"

namespace cuwarden {
namespace {

using Clock = std::chrono::steady_clock;
using Names = std::map<uid_t, std::vector<std::string>>;

// A user who was added just now may start a job at once, and a rule may name them.
constexpr std::chrono::milliseconds kMaxAge(250);

struct KnownUsers {
  std::mutex mutex;
  std::optional<Clock::time_point> read_at;
  std::string text;
  Names names;
};

KnownUsers& known_users() {
  // Never destroyed, as other threads may ask while the program ends.
  static KnownUsers& known = *new KnownUsers;
  return known;
}

// The agent's own container image has no users or groups.
Result<std::string> read_hosts_file(const std::string& path) {
  const FileDescriptor root = TRY(open_host_root());
  const FileDescriptor file = TRY(open_under(root, path));
  return read_all(file.get(), 64 << 20);
}

// /etc/passwd and /etc/group both start a line with NAME:PASSWORD:NUMBER.
Names parse_names(std::string_view text) {
  Names names;
  for (const std::string_view line : split(text, "\n")) {
    const size_t after_name = line.find(':');
    const size_t after_password = line.find(':', after_name + 1);
    if (after_password == std::string_view::npos) continue;
    const std::string_view rest = line.substr(after_password + 1);
    if (const auto uid = parse_number<uid_t>(rest.substr(0, rest.find(':'))))
      names[*uid].emplace_back(line.substr(0, after_name));
  }
  return names;
}

template <class Look>
auto look_at_users(Look look) {
  KnownUsers& known = known_users();
  const std::lock_guard lock(known.mutex);
  if (!known.read_at || Clock::now() > *known.read_at + kMaxAge) {
    known.read_at = Clock::now();
    if (auto text = read_hosts_file("/etc/passwd"); text && *text != known.text)
      known.names = parse_names(known.text = std::move(*text));
  }
  return look(known.names);
}

}  // namespace

std::vector<std::string> names_of_user(uid_t uid) {
  return look_at_users([uid](const Names& names) {
    const auto found = names.find(uid);
    return found != names.end() ? found->second : std::vector<std::string>();
  });
}

bool is_local_user(const std::string& name) {
  return look_at_users([&name](const Names& names) {
    return std::ranges::any_of(
        names, [&](const auto& user) { return std::ranges::count(user.second, name) != 0; });
  });
}

Result<gid_t> id_of_group(const std::string& group) {
  // To chown, the highest number means no change.
  if (const auto id = parse_number<gid_t>(group); id && *id != static_cast<gid_t>(-1)) return *id;
  for (const auto& [id, names] : parse_names(TRY(read_hosts_file("/etc/group")))) {
    if (std::ranges::count(names, group) != 0) return id;
  }
  return fail("there is no group {} in /etc/group; make it, or give a group's number", group);
}

}  // namespace cuwarden
