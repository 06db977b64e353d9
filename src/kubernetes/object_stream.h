#pragma once

#include <functional>

#include "base/json_reader.h"

namespace cuwarden {

// Cuts JSON into objects as it arrives, so that memory is needed for only one. Tenants choose how
// many pods name a node, and how large they are.
class ObjectStream {
 public:
  using Take = std::function<Status(const JsonObject&)>;
  // How many brackets are open where an object starts.
  static constexpr int kWatchEvents = 0;
  static constexpr int kListItems = 2;

  ObjectStream(int depth, Take take) : wanted_depth_(depth), take_(std::move(take)) {}

  Status feed(std::string_view text);
  // All that stood outside the objects, with the list that held them left empty.
  const std::string& envelope() const { return envelope_; }

 private:
  int wanted_depth_;
  Take take_;
  int depth_ = 0;
  bool is_in_list_ = true;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
  std::string object_;
  std::string envelope_;
  JsonDocument document_;
};

}  // namespace cuwarden
