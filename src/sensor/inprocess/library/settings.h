#pragma once

#include "sensor/inprocess/protocol.h"

namespace cuwarden::sensor {

// What this process knows of its run. It is read at start, as programs change their environment.
struct Settings {
  bool active = false;
  protocol::Mode mode = protocol::Mode::kReport;
  protocol::Board* board = nullptr;  // Null if the parent is gone or out of reach.
  char** start_environment = nullptr;
};

const Settings& settings();
void read_settings(char** environment);

// The value in "NAME=value". Its data() is null if `entry` is about another name.
std::string_view value_in(std::string_view entry, std::string_view name);
std::string_view find_variable(char* const* environment, std::string_view name);
size_t count_entries(char* const* list);

// Leaves a note on the board, unless the same one is there.
void post_note(protocol::NoteKind kind, std::string_view text);

}  // namespace cuwarden::sensor
