#include "base/yaml_reader.h"

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/spelling.h"
#include "base/text.h"
#include "base/units.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxFileSize = 4 << 20;

struct Document {
  std::filesystem::path folder;
  // A misspelt key comes first, as it is often the cause of the other fault.
  std::optional<Error> bad_key;
  std::optional<Error> bad_value;
};

void note(std::optional<Error>& first, const YAML::Node& where, std::string_view problem) {
  if (!first) first = fail("line {}: {}", where.Mark().line + 1, problem);
}

std::string describe(const YAML::Node& node) {
  if (node.IsScalar()) return fmt::format("\"{}\"", shorten(node.Scalar(), 60));
  if (node.IsNull()) return "nothing";
  return node.IsMap() ? "keys with values" : "a list";
}

// yaml-cpp takes a lone CR for text, so that a comment would swallow the lines after it.
std::string with_line_feeds(std::string text) {
  const bool is_utf16 = text.find('\0') != std::string::npos;
  for (size_t at = 0; !is_utf16 && at < text.size(); ++at) {
    if (text[at] == '\r' && text[at + 1] != '\n') text[at] = '\n';
  }
  return text;
}

// Names what cannot be seen in an editor. The parser often stumbles only some lines later.
std::string hint_at_blanks(std::string_view text) {
  for (size_t number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::string_view code = line.substr(0, line.find('#'));
    if (code.find("\u00a0") != std::string_view::npos) {
      return fmt::format("; line {} has a no-break space, where a plain one is needed", number);
    }
    if (code.find('\t') < code.find_first_not_of(" \t")) {
      return fmt::format("; line {} is indented with a tab, where spaces are needed", number);
    }
    text.remove_prefix(std::min(text.size(), line.size() + 1));
  }
  return "";
}

}  // namespace

struct YamlMap::State {
  Document& document;
  YAML::Node node;
  std::vector<std::string> known;

  std::optional<std::pair<YAML::Node, YAML::Node>> find(std::string_view key) const {
    for (const auto& entry : node) {
      if (entry.first.Scalar() == key) return std::pair(entry.first, entry.second);
    }
    return std::nullopt;
  }

  auto take(std::string_view key) {
    known.emplace_back(key);
    return find(key);
  }

  void wrong_type(const YAML::Node& key, const YAML::Node& value, std::string_view expected) {
    // An empty value has the position of whatever follows it.
    note(document.bad_value, value.IsScalar() ? value : key,
         fmt::format("{} takes {}, not {}", key.Scalar(), expected, describe(value)));
  }

  std::string text(const YAML::Node& key, const YAML::Node& value, const Check& check) {
    if (!value.IsScalar() || value.Scalar().empty()) {
      wrong_type(key, value, "a text");
    } else if (printable(value.Scalar()) != value.Scalar()) {
      wrong_type(key, value, "one line of text, with its quotes closed");
    } else if (const Status status = check ? check(value.Scalar()) : Ok{}; !status) {
      note(document.bad_value, value, status.error().message);
    }
    return value.Scalar();
  }

  void check_keys() {
    std::set<std::string> seen;
    for (const auto& entry : node) {
      const std::string& key = entry.first.Scalar();
      if (std::ranges::find(known, key) == known.end()) {
        const auto meant = nearest_spelling(key, known);
        note(document.bad_key, entry.first,
             fmt::format("unknown key {}; {}", describe(entry.first),
                         meant ? fmt::format("did you mean \"{}\"?", *meant)
                               : "the keys here are " + join(known, ", ")));
      } else if (!seen.insert(key).second) {
        note(document.bad_key, entry.first,
             fmt::format("{} is repeated; merge the two, or remove one", key));
      }
    }
  }

  void read_map(const YAML::Node& key, const YAML::Node& value, const Reader& read) {
    if (!value.IsMap() && !value.IsNull()) return wrong_type(key, value, "keys with values");
    State inner{document, value, {}};
    YamlMap map(inner);
    read(map);
    inner.check_keys();
  }
};

void YamlMap::parsed(std::string_view key, std::string_view expected,
                     const std::function<bool(const std::string&)>& parse) {
  const auto entry = state_.take(key);
  if (entry && !(entry->second.IsScalar() && parse(entry->second.Scalar()))) {
    state_.wrong_type(entry->first, entry->second, expected);
  }
}

void YamlMap::flag(std::string_view key, bool& value) {
  parsed(key, "true or false", [&](const std::string& word) {
    return YAML::convert<bool>::decode(YAML::Node(word), value);
  });
}

void YamlMap::flag(std::string_view key, std::optional<bool>& value) {
  bool set = false;
  flag(key, set);
  if (has(key)) value = set;
}

void YamlMap::text(std::string_view key, std::string& value, const Check& check) {
  if (const auto entry = state_.take(key)) value = state_.text(entry->first, entry->second, check);
}

void YamlMap::texts(std::string_view key, std::vector<std::string>& values, const Check& check) {
  const auto entry = state_.take(key);
  if (!entry) return;
  const auto& [name, list] = *entry;
  if (list.IsMap()) return state_.wrong_type(name, list, "a list");
  values.clear();
  if (list.IsScalar()) values.push_back(state_.text(name, list, check));
  for (const YAML::Node& item : list) values.push_back(state_.text(name, item, check));
}

void YamlMap::path(std::string_view key, std::string& value) {
  text(key, value);
  if (has(key) && value != "-") value = state_.document.folder / value;
}

void YamlMap::paths(std::string_view key, std::vector<std::string>& values) {
  texts(key, values);
  if (!has(key)) return;
  for (std::string& value : values) value = state_.document.folder / value;
}

void YamlMap::number(std::string_view key, uint64_t& value) {
  parsed(key, "a whole number", [&](const std::string& word) {
    const auto number = parse_number<uint64_t>(word);
    value = number.value_or(value);
    return number.has_value();
  });
}

void YamlMap::size(std::string_view key, uint64_t& bytes) {
  parsed(key, "a size in KiB, MiB or GiB, such as 512MiB", [&](const std::string& word) {
    const auto size = parse_size(word);
    bytes = size.value_or(bytes);
    return size.has_value();
  });
}

void YamlMap::duration(std::string_view key, std::chrono::milliseconds& value) {
  parsed(key, "a time in ms, s, m, h or d, such as 5s", [&](const std::string& word) {
    const auto time = parse_duration(word);
    value = time.value_or(value);
    return time.has_value();
  });
}

void YamlMap::map(std::string_view key, const Reader& read) {
  if (const auto entry = state_.take(key)) state_.read_map(entry->first, entry->second, read);
}

void YamlMap::maps(std::string_view key, const Reader& read_each) {
  const auto entry = state_.take(key);
  if (!entry) return;
  const auto& [name, list] = *entry;
  if (!list.IsSequence() && !list.IsNull()) {
    return state_.wrong_type(name, list, "a list, each item starting with \"- \"");
  }
  for (const YAML::Node& item : list) state_.read_map(name, item, read_each);
}

bool YamlMap::has(std::string_view key) const {
  return state_.find(key).has_value();
}

bool YamlMap::has_list(std::string_view key) const {
  const auto entry = state_.find(key);
  return entry && entry->second.IsSequence();
}

bool YamlMap::has_word(std::string_view key) const {
  const auto entry = state_.find(key);
  bool flag = false;
  return entry && entry->second.IsScalar() && !YAML::convert<bool>::decode(entry->second, flag);
}

void YamlMap::reject(std::string_view key, std::string_view problem) {
  const auto entry = state_.find(key);
  note(state_.document.bad_value, entry ? entry->first : state_.node,
       fmt::format("{} {}", key, problem));
}

void YamlMap::reject(std::string_view problem) {
  note(state_.document.bad_value, state_.node, problem);
}

Status read_yaml(const std::string& path, const YamlMap::Reader& read) {
  const std::string text = with_line_feeds(TRY(read_file(path, kMaxFileSize)));
  Document document{std::filesystem::path(path).parent_path()};
  try {
    std::vector<YAML::Node> parts = YAML::LoadAll(text);
    const auto is_filled = [](const YAML::Node& part) { return !part.IsNull(); };
    const auto first = std::ranges::find_if(parts, is_filled);
    if (first == parts.end()) return Ok{};
    if (const auto second = std::find_if(first + 1, parts.end(), is_filled);
        second != parts.end()) {
      note(document.bad_key, *second, "a second document starts; the file may hold only one");
    }
    if (!first->IsMap()) note(document.bad_key, *first, "expected lines of \"key: value\"");
    YamlMap::State{document, {}, {}}.read_map(*first, *first, read);
  } catch (const YAML::Exception& error) {
    return fail("{}: line {}: not YAML: {}{}", path, error.mark.line + 1, error.msg,
                hint_at_blanks(text));
  }
  const auto& fault = document.bad_key ? document.bad_key : document.bad_value;
  if (fault) return fail("{}: {}", path, fault->message);
  return Ok{};
}

}  // namespace cuwarden
