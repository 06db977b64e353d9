#include "explain/html.h"

#include <fmt/core.h>

#include "base/text.h"

namespace cuwarden {

Html::Html(std::string_view text) {
  for (const char c : printable(text)) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      markup_ += c;
    } else {
      markup_ += fmt::format("&#{};", static_cast<int>(c));
    }
  }
}

Html Html::literal(std::string_view markup) {
  Html html;
  html.markup_ = markup;
  return html;
}

Html Html::element(const char* name, std::initializer_list<Attribute> attributes,
                   const Html& content) {
  std::string opening = name;
  for (const Attribute& attribute : attributes)
    opening += fmt::format(" {}=\"{}\"", attribute.name, Html(attribute.value).markup_);
  return literal(fmt::format("<{}>{}</{}>", opening, content.markup_, name));
}

}  // namespace cuwarden
