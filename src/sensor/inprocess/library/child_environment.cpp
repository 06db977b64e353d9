#include "sensor/inprocess/library/child_environment.h"

#include <linux/capability.h>
#include <linux/securebits.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

namespace cuwarden::sensor {
namespace {

// A path under /proc can outlive the parent and come to mean another process's file. Unlike stat,
// access(2) goes without the capabilities that a process which has left root will lose at exec.
bool leads_to(const char* path, const protocol::FileId& file, int use) {
  struct stat status {};
  return call(SYS_stat, path, &status) == 0 && status.st_dev == file.device &&
         status.st_ino == file.inode && call(SYS_access, path, use) == 0;
}

// Root may give up capabilities in a way that shows only after exec.
bool may_enter_parents_proc(uint64_t parent_capabilities) {
  if (call(SYS_getuid) != 0) return true;
  const bool is_special = (call(SYS_prctl, PR_GET_SECUREBITS) & SECBIT_NOROOT) == 0;
  const auto keeps = [&](int bit) {
    return is_special && call(SYS_prctl, PR_CAPBSET_READ, bit) != 0;
  };
  for (int bit = 0; bit < 64; ++bit) {
    if ((parent_capabilities >> bit & 1) != 0 && !keeps(bit)) return keeps(CAP_SYS_PTRACE);
  }
  return true;
}

bool is_own_library(std::string_view path) {
  for (const protocol::Route& route : settings().board->routes) {
    if (path == route.library.data()) return true;
  }
  return false;
}

}  // namespace

const protocol::Route* find_route() {
  const protocol::Board& board = *settings().board;
  for (const protocol::Route& route : board.routes) {
    const char* board_path = route.settings.data() + protocol::kBoardPathOffset;
    if (leads_to(route.library.data(), board.library_file, R_OK | X_OK) &&
        leads_to(board_path, board.board_file, R_OK | W_OK) &&
        (!std::string_view(board_path).starts_with("/proc/") ||
         may_enter_parents_proc(board.parent_capabilities))) {
      return &route;
    }
  }
  return nullptr;
}

bool has_route(char* const* environment, const protocol::Route* route) {
  bool listed = false;
  for (std::string_view list = find_variable(environment, protocol::kAuditVariable);
       !list.empty();) {
    const std::string_view library = take_item(list, ':');
    if (!is_own_library(library)) continue;
    if (route == nullptr || library != route->library.data()) return false;
    listed = true;
  }
  return route == nullptr ||
         (listed && find_variable(environment, protocol::kSettingsVariable) ==
                        value_in(route->settings.data(), protocol::kSettingsVariable));
}

void write_audit_variable(TextBuilder& variable, std::string_view old,
                          const protocol::Route* route) {
  variable << protocol::kAuditVariable << "=" << (route != nullptr ? route->library.data() : "");
  while (!old.empty()) {
    const std::string_view other = take_item(old, ':');
    if (!is_own_library(other)) variable << (variable.view().ends_with('=') ? "" : ":") << other;
  }
}

}  // namespace cuwarden::sensor
