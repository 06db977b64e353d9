#pragma once

#include <rapidjson/stringbuffer.h>
#include <rapidjson/writer.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace cuwarden {

// Builds one line of JSON Lines. Any bytes may go in; what comes out is valid UTF-8.
class JsonLine {
 public:
  JsonLine() : writer_(buffer_) { writer_.StartObject(); }

  JsonLine& key(std::string_view name);
  JsonLine& value(std::string_view text);
  JsonLine& value(uint64_t number);

  template <class T>
  JsonLine& field(std::string_view name, const T& content) {
    return key(name).value(content);
  }
  JsonLine& field_unless_empty(std::string_view name, std::string_view text) {
    return text.empty() ? *this : field(name, text);
  }
  JsonLine& flag(std::string_view name, bool set) {
    key(name).writer_.Bool(set);
    return *this;
  }

  template <class Fill>
  JsonLine& object(std::string_view name, Fill fill) {
    key(name).writer_.StartObject();
    fill();
    writer_.EndObject();
    return *this;
  }

  // An array with one object per item, whose fields `fill` writes.
  template <class Range, class Fill>
  JsonLine& objects(std::string_view name, const Range& items, Fill fill) {
    key(name).writer_.StartArray();
    for (const auto& item : items) {
      writer_.StartObject();
      fill(item);
      writer_.EndObject();
    }
    writer_.EndArray();
    return *this;
  }

  template <class Range>
  JsonLine& values(std::string_view name, const Range& items) {
    key(name).writer_.StartArray();
    for (const auto& item : items) value(item);
    writer_.EndArray();
    return *this;
  }
  template <class Range>
  JsonLine& values_unless_empty(std::string_view name, const Range& items) {
    return items.empty() ? *this : values(name, items);
  }

  // The line, with its newline.
  std::string finish();

 private:
  rapidjson::StringBuffer buffer_;
  rapidjson::Writer<rapidjson::StringBuffer> writer_;
};

}  // namespace cuwarden
