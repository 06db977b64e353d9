#include "sensor/inprocess/library/child_environment.h"

#include <sys/stat.h>

namespace cuwarden::sensor {
namespace {

// A path under /proc can outlive the parent and come to mean another process's file.
bool leads_to(const char* path, const protocol::FileId& file) {
  struct stat status {};
  return call(SYS_stat, path, &status) == 0 && status.st_dev == file.device &&
         status.st_ino == file.inode;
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
    if (leads_to(route.library.data(), board.library_file) &&
        leads_to(board_path, board.board_file))
      return &route;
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
