#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/result.h"

namespace cuwarden {

// Typed access to a YAML map. Each call names a key that the map may hold, and leaves `value` alone
// if it does not. Faults are remembered, so a reader takes all it needs and `read_yaml` checks
// once.
class YamlMap {
 public:
  using Reader = std::function<void(YamlMap&)>;
  using Check = std::function<Status(std::string_view)>;
  struct State;

  explicit YamlMap(State& state) : state_(state) {}

  void flag(std::string_view key, bool& value);
  void flag(std::string_view key, std::optional<bool>& value);
  void text(std::string_view key, std::string& value, const Check& check = {});
  // One text serves as a list of one.
  void texts(std::string_view key, std::vector<std::string>& values, const Check& check = {});
  // A relative path starts at the file's own folder.
  void path(std::string_view key, std::string& value);
  void paths(std::string_view key, std::vector<std::string>& values);
  void number(std::string_view key, uint64_t& value);
  void size(std::string_view key, uint64_t& bytes);                       // "512MiB"
  void duration(std::string_view key, std::chrono::milliseconds& value);  // "5s"
  // A key with nothing under it holds an empty map or list.
  void map(std::string_view key, const Reader& read);
  void maps(std::string_view key, const Reader& read_each);

  bool has(std::string_view key) const;
  bool has_list(std::string_view key) const;
  // One text that does not mean true or false.
  bool has_word(std::string_view key) const;
  // For a value that has the right type but is wrong: "KEY <problem>".
  void reject(std::string_view key, std::string_view problem);
  // For a map that is wrong as a whole.
  void reject(std::string_view problem);

 private:
  void parsed(std::string_view key, std::string_view expected,
              const std::function<bool(const std::string&)>& parse);

  State& state_;
};

// Refuses, with its line, any key that is repeated or that `read` did not ask for.
Status read_yaml(const std::string& path, const YamlMap::Reader& read);

}  // namespace cuwarden
