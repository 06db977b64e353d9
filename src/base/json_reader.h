#pragma once

#include <rapidjson/document.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Typed access to a JSON object. A field that is missing or of the wrong type gives an empty
// value and is remembered by the document, so a reader can take all it needs and check once.
class JsonObject {
 public:
  JsonObject(const rapidjson::Value* value, std::string* bad_field)
      : value_(value), bad_field_(bad_field) {}

  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::vector<std::string_view> names() const;
  std::string_view text(std::string_view name) const;
  std::string_view optional_text(std::string_view name) const {
    return has(name) ? text(name) : std::string_view();
  }
  uint64_t number(std::string_view name) const;
  bool optional_flag(std::string_view name) const;
  JsonObject object(std::string_view name) const;

  std::vector<std::string> texts(std::string_view name) const;
  std::vector<std::string> optional_texts(std::string_view name) const {
    return has(name) ? texts(name) : std::vector<std::string>();
  }
  std::vector<uint64_t> numbers(std::string_view name) const;
  std::vector<JsonObject> objects(std::string_view name) const;

  // For a field that has the right type but a wrong value.
  void reject(std::string_view name) const;

 private:
  const rapidjson::Value* find(std::string_view name) const;

  template <class T, class Accepts, class Convert>
  std::vector<T> array(std::string_view name, Accepts accepts, Convert convert) const;

  const rapidjson::Value* value_;
  std::string* bad_field_;
};

// Parses one JSON object at a time. What it hands out lives until the next `parse`.
class JsonDocument {
 public:
  JsonDocument();

  Result<JsonObject> parse(std::string_view text);
  // Fails if any field that was asked for was missing or rejected.
  Status check() const;

 private:
  std::vector<char> pool_;
  rapidjson::MemoryPoolAllocator<> allocator_;
  rapidjson::Document document_;
  std::string text_;
  std::string bad_field_;
};

}  // namespace cuwarden
