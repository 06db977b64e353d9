#include "base/json_reader.h"

#include <rapidjson/error/en.h>

namespace cuwarden {
namespace {

using rapidjson::Value;

// Enough for nearly every line, so that parsing one allocates nothing.
constexpr size_t kPoolSize = 64 << 10;

std::string_view view(const Value& value) {
  return {value.GetString(), value.GetStringLength()};
}

}  // namespace

const Value* JsonObject::find(std::string_view name) const {
  if (value_ == nullptr) return nullptr;
  for (const auto& member : value_->GetObject()) {
    if (view(member.name) == name) return &member.value;
  }
  return nullptr;
}

void JsonObject::reject(std::string_view name) const {
  if (bad_field_->empty()) *bad_field_ = name;
}

std::vector<std::string_view> JsonObject::names() const {
  std::vector<std::string_view> all;
  if (value_ == nullptr || !value_->IsObject()) return all;
  for (const auto& member : value_->GetObject())
    all.emplace_back(member.name.GetString(), member.name.GetStringLength());
  return all;
}

std::string_view JsonObject::text(std::string_view name) const {
  const Value* value = find(name);
  if (value != nullptr && value->IsString()) return view(*value);
  reject(name);
  return {};
}

uint64_t JsonObject::number(std::string_view name) const {
  const Value* value = find(name);
  if (value != nullptr && value->IsUint64()) return value->GetUint64();
  reject(name);
  return 0;
}

bool JsonObject::optional_flag(std::string_view name) const {
  const Value* value = find(name);
  if (value != nullptr && !value->IsBool()) reject(name);
  return value != nullptr && value->IsTrue();
}

JsonObject JsonObject::object(std::string_view name) const {
  const Value* value = find(name);
  if (value != nullptr && value->IsObject()) return {value, bad_field_};
  reject(name);
  return {nullptr, bad_field_};
}

template <class T, class Accepts, class Convert>
std::vector<T> JsonObject::array(std::string_view name, Accepts accepts, Convert convert) const {
  const Value* value = find(name);
  std::vector<T> items;
  if (value == nullptr || !value->IsArray()) {
    reject(name);
    return items;
  }
  items.reserve(value->Size());
  for (const Value& item : value->GetArray()) {
    if (accepts(item)) {
      items.emplace_back(convert(item));
    } else {
      reject(name);
    }
  }
  return items;
}

std::vector<std::string> JsonObject::texts(std::string_view name) const {
  return array<std::string>(
      name, [](const Value& item) { return item.IsString(); }, view);
}

std::vector<uint64_t> JsonObject::numbers(std::string_view name) const {
  return array<uint64_t>(
      name, [](const Value& item) { return item.IsUint64(); },
      [](const Value& item) { return item.GetUint64(); });
}

std::vector<JsonObject> JsonObject::objects(std::string_view name) const {
  return array<JsonObject>(
      name, [](const Value& item) { return item.IsObject(); },
      [this](const Value& item) { return JsonObject(&item, bad_field_); });
}

JsonDocument::JsonDocument()
    : pool_(kPoolSize), allocator_(pool_.data(), pool_.size()), document_(&allocator_) {}

Result<JsonObject> JsonDocument::parse(std::string_view text) {
  document_.SetNull();
  allocator_.Clear();
  bad_field_.clear();
  if (text.find('\0') != std::string_view::npos) return fail("not JSON: it holds a NUL byte");
  text_ = text;
  // Iterative, so that deep nesting cannot overflow the stack.
  document_.ParseInsitu<rapidjson::kParseIterativeFlag>(text_.data());
  if (document_.HasParseError()) {
    return fail("not JSON: {}", rapidjson::GetParseError_En(document_.GetParseError()));
  }
  if (!document_.IsObject()) return fail("not a JSON object");
  return JsonObject(&document_, &bad_field_);
}

Status JsonDocument::check() const {
  if (bad_field_.empty()) return Ok{};
  return fail("\"{}\" is missing or wrong", bad_field_);
}

}  // namespace cuwarden
