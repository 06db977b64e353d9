#pragma once

#include <span>

#include "sensor/inprocess/library/settings.h"
#include "sensor/inprocess/library/system.h"

namespace cuwarden::sensor {

// The way by which a new program can reach the sensor from here, if there is one. A job may have
// emptied its temporary folder, have mounted another over it, or have changed user.
const protocol::Route* find_route();

bool has_route(char* const* environment, const protocol::Route* route);

// Writes "LD_AUDIT=..." with the route's library, if any, and the other auditors in `old`.
void write_audit_variable(TextBuilder& variable, std::string_view old,
                          const protocol::Route* route);

// Calls `start` with an environment that leads to the sensor by `route`, or, without one, does not
// mention it: the loader would complain on standard error. `extra` is "NAME=value", or empty. It
// writes only to the stack.
template <class Start>
int with_route(char* const* environment, const protocol::Route* route, std::string_view extra,
               Start start) {
  const std::string_view audit = find_variable(environment, protocol::kAuditVariable);
  const size_t size = audit.size() + sizeof(protocol::Route);
  TextBuilder variable(static_cast<char*>(__builtin_alloca(size)), size);
  write_audit_variable(variable, audit, route);

  std::string_view extra_name = extra;
  extra_name = take_item(extra_name, '=');
  const size_t old_count = count_entries(environment);
  auto** entries = static_cast<char**>(__builtin_alloca((old_count + 4) * sizeof(char*)));
  size_t count = 0;
  for (char* entry : std::span(environment, old_count)) {
    const auto names = [&](std::string_view name) {
      return !name.empty() && value_in(entry, name).data() != nullptr;
    };
    if (!names(protocol::kAuditVariable) && !names(protocol::kSettingsVariable) &&
        !names(extra_name)) {
      entries[count++] = entry;
    }
  }
  if (!variable.view().ends_with('=')) entries[count++] = variable.c_str();
  if (route != nullptr) entries[count++] = const_cast<char*>(route->settings.data());
  if (!extra.empty()) entries[count++] = const_cast<char*>(extra.data());
  entries[count] = nullptr;
  return start(entries);
}

}  // namespace cuwarden::sensor
