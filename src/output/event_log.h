#pragma once

// Reads back what JsonSink wrote, as far as a replay needs it.

#include <functional>
#include <set>

#include "base/json_reader.h"
#include "model/event.h"

namespace cuwarden {

class EventLog {
 public:
  struct Visitor {
    // A module that was loaded. One that was undeclared counts as unknown.
    std::function<void(LoadEvent)> module;
    std::function<void(Gap)> gap;
    std::function<void(Error)> damaged_line;
  };

  // "-" is standard input. Events refer to this object for the names of their calls.
  Status read(const std::string& path, const Visitor& visit);

 private:
  Status take_line(std::string_view line, const Visitor& visit, const std::string& place);
  LoadEvent module_of(const JsonObject& event);

  JsonDocument document_;
  std::set<std::string, std::less<>> calls_;
};

}  // namespace cuwarden
