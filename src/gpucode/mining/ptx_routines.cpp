#include <map>

#include "base/text.h"
#include "gpucode/bounds.h"
#include "gpucode/mining/ptx_instructions.h"
#include "gpucode/mining/ptx_screen.h"
#include "gpucode/mining/ptx_words.h"
#include "gpucode/mining/routines.h"

namespace cuwarden {
namespace {

// From ".func (.param .b32 result) name(" or ".entry name(".
std::string_view defined_name(std::string_view head) {
  const auto skip_to = [&](size_t at) { head.remove_prefix(std::min(at, head.size())); };
  skip_to(head.find_first_of(" \n("));
  skip_to(head.find_first_not_of(" \n"));
  if (head.starts_with('(')) {
    skip_to(head.find(')'));
    skip_to(head.find_first_not_of(") \n"));
  }
  head = head.substr(0, kMaxNameSize);
  return head.substr(0, head.find_first_of(" \n,({;"));
}

bool ends_initial_value(char c) {
  return c == ',' || c == ' ' || c == '\n' || c == '{' || c == '}';
}

// The bytes that an initialiser stands for. `head` ends with its declaration.
[[gnu::flatten]] std::string initial_bytes(std::string_view head, std::string_view list) {
  head.remove_prefix(head.rfind(';') + 1);
  size_t width = 4;
  for (const size_t size : {1, 2, 8}) {
    for (const char kind : {'b', 'u', 's'}) {
      if (search(head, fmt::format(".{}{}", kind, 8 * size)) != Bytes::npos) width = size;
    }
  }
  std::string bytes;
  while (!list.empty() && bytes.size() < kMaxImageSize) {
    const size_t end =
        std::find_if(list.begin(), list.end() - 1, ends_initial_value) - list.begin();
    if (const auto number = parse_ptx_integer(list.substr(0, end))) {
      for (const char byte : bytes_of(*number).substr(0, width)) bytes += byte;
    }
    list.remove_prefix(end + 1);
  }
  return bytes;
}

// Whether calling it could give a sign to a kernel that has none of its own.
bool may_mark_caller(const Routine& function) {
  return function.mixing.xors != 0 || function.mixing.constants != HashConstants() ||
         !function.callees.empty();
}

bool may_name_any(std::string_view body, const std::vector<std::string_view>& names) {
  // Beyond this, searching for each costs more than measuring the body.
  constexpr size_t kMaxSearchedNames = 32;
  return names.size() > kMaxSearchedNames ||
         std::any_of(names.begin(), names.end(),
                     [&](std::string_view name) { return search(body, name) != Bytes::npos; });
}

}  // namespace

ImageRoutines ptx_routines(const PtxText& stripped) {
  const std::string_view text = stripped.text;
  ImageRoutines image;
  std::vector<std::string_view> bodies;
  std::map<std::string_view, size_t> functions;
  size_t head_start = 0;
  for (const PtxText::Block& block : stripped.blocks) {
    const std::string_view head = text.substr(head_start, block.open - head_start);
    const std::string_view body = text.substr(block.open, block.end - block.open);
    head_start = block.end;
    const auto definition = last_definition(head);
    if (!definition) {
      image.shared_data.add_data(initial_bytes(head, body));
      continue;
    }
    const std::string_view name = defined_name(head.substr(definition->start));
    if (!definition->is_kernel) functions.emplace(name, bodies.size());
    image.routines.push_back({std::string(name), definition->is_kernel});
    bodies.push_back(body);
  }
  const auto measure = [&](size_t i) {
    const PtxBody body(bodies[i]);
    image.routines[i].mixing = body.mixing();
    for (const std::string_view name : body.references()) {
      const auto callee = functions.find(name);
      if (callee != functions.end()) image.routines[i].callees.push_back(callee->second);
    }
  };
  std::vector<std::string_view> marking_functions;
  for (size_t i = 0; i < bodies.size(); ++i) {
    if (image.routines[i].is_kernel) continue;
    measure(i);
    if (may_mark_caller(image.routines[i])) marking_functions.emplace_back(image.routines[i].name);
  }
  for (size_t i = 0; i < bodies.size(); ++i) {
    if (!image.routines[i].is_kernel) continue;
    if (may_have_own_sign(bodies[i]) || may_name_any(bodies[i], marking_functions)) measure(i);
  }
  return image;
}

}  // namespace cuwarden
