#include "base/json_writer.h"

#include "base/text.h"

namespace cuwarden {

JsonLine& JsonLine::key(std::string_view name) {
  return value(name);
}

JsonLine& JsonLine::value(std::string_view text) {
  std::string repaired;
  if (text.empty() || !is_ascii(text)) {
    repaired = valid_utf8(text);
    text = repaired;
  }
  writer_.String(text.data(), static_cast<rapidjson::SizeType>(text.size()));
  return *this;
}

JsonLine& JsonLine::value(uint64_t number) {
  writer_.Uint64(number);
  return *this;
}

std::string JsonLine::finish() {
  writer_.EndObject();
  buffer_.Put('\n');
  const std::string_view line(buffer_.GetString(), buffer_.GetSize());
  return is_ascii(line) ? std::string(line) : escape_steering_in_json(line);
}

}  // namespace cuwarden
