#pragma once

#include <string>
#include <string_view>

namespace cuwarden {

// Markup. Text can get into it only by being escaped.
class Html {
 public:
  Html() = default;
  Html(std::string_view text);
  Html(const std::string& text) : Html(std::string_view(text)) {}
  Html(const char* text) : Html(std::string_view(text)) {}

  // For markup that is written in the source, and for nothing else.
  static Html literal(std::string_view markup);

  struct Attribute {
    const char* name;
    std::string value;
  };
  static Html element(const char* name, std::initializer_list<Attribute> attributes,
                      const Html& content);

  Html& operator+=(const Html& more) {
    markup_ += more.markup_;
    return *this;
  }
  friend Html operator+(Html left, const Html& right) { return std::move(left += right); }

  const std::string& markup() const { return markup_; }

 private:
  std::string markup_;
};

inline Html tag(const char* name, const Html& content) {
  return Html::element(name, {}, content);
}

inline Html tag(const char* name, std::string_view style, const Html& content) {
  return Html::element(name, {{"class", std::string(style)}}, content);
}

}  // namespace cuwarden
