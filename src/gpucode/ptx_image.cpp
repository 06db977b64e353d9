#include "gpucode/ptx_image.h"

#include <algorithm>

#include "base/text.h"
#include "gpucode/assert_paths.h"
#include "gpucode/bounds.h"
#include "gpucode/build_names.h"
#include "gpucode/substance.h"

namespace cuwarden {
namespace {

constexpr std::string_view kEntry = ".entry";

// The name that follows a directive.
std::string_view operand(std::string_view text, size_t directive_end) {
  text.remove_prefix(std::min(text.find_first_not_of(" \n", directive_end), text.size()));
  text = text.substr(0, kMaxNameSize);
  return text.substr(0, text.find_first_of(" \n,({;"));
}

std::string target_of(std::string_view text) {
  constexpr std::string_view kTarget = ".target";
  const size_t at = search(text, kTarget);
  if (at == std::string_view::npos) return "";
  return std::string(operand(text, at + kTarget.size()).substr(0, 16));
}

// A kernel or a function, and the declarations between the one before and it.
struct Definition {
  std::string_view declarations;
  std::string_view text;
  std::string_view body;
  bool is_kernel;
};

struct Pieces {
  std::vector<Definition> definitions;
  std::string_view last_declarations;
};

Pieces cut_at_definitions(const PtxText& stripped) {
  const std::string_view text = stripped.text;
  Pieces pieces;
  size_t done = 0;
  size_t head_start = 0;
  for (const PtxText::Block& block : stripped.blocks) {
    const auto definition = last_definition(text.substr(head_start, block.open - head_start));
    const size_t start = head_start + (definition ? definition->start : 0);
    head_start = block.end;
    if (!definition) continue;
    pieces.definitions.push_back(
        {text.substr(done, start - done), text.substr(start, block.end - start),
         text.substr(block.open, block.end - block.open), definition->is_kernel});
    done = block.end;
  }
  pieces.last_declarations = text.substr(done);
  return pieces;
}

// All in which the schemes differ. The defaults are those of code1.
struct SchemeRules {
  std::string_view label = kPtxKind;
  BuildNames names;
  bool drops_assert_paths = false;
};

struct PtxDigests {
  Digest code{};
  Digest instructions{};
  std::vector<Digest> definitions;
  bool dropped_assert_path = false;
};

PtxDigests digests_of(const Pieces& pieces, SchemeRules rules) {
  PtxDigests digests;
  DigestInput instructions;
  DigestInput declarations;
  const auto add_declarations = [&](std::string_view text) {
    const auto kept = rules.drops_assert_paths ? without_assert_paths(text) : std::nullopt;
    digests.dropped_assert_path = digests.dropped_assert_path || kept.has_value();
    rules.names.add_text(declarations, kept ? *kept : text);
  };
  for (const Definition& definition : pieces.definitions) {
    add_declarations(definition.declarations);
    DigestInput input;
    rules.names.add_text(input, definition.text);
    instructions.digest(digests.definitions.emplace_back(input.finish()));
  }
  add_declarations(pieces.last_declarations);
  digests.instructions = instructions.finish();
  DigestInput whole;
  whole.bytes(rules.label).digest(digests.instructions).digest(declarations.finish());
  digests.code = whole.finish();
  return digests;
}

template <class Visit>
void for_each_declarations(const Pieces& pieces, Visit visit) {
  for (const Definition& definition : pieces.definitions) visit(definition.declarations);
  visit(pieces.last_declarations);
}

bool declares(const Pieces& pieces, std::string_view name) {
  bool found = false;
  for_each_declarations(
      pieces, [&](std::string_view text) { found = found || search(text, name) != Bytes::npos; });
  return found;
}

std::optional<Digest> code2_digest(std::string_view text, const Pieces& pieces,
                                   const std::vector<Kernel>& kernels) {
  SchemeRules rules{"ptx code2", BuildNames(kernels),
                    declares(pieces, kAssertPathPrefix) && declares(pieces, kAssertFunction)};
  const bool has_build_names = rules.names.occur_in(text);
  if (!has_build_names && !rules.drops_assert_paths) return std::nullopt;
  const PtxDigests digests = digests_of(pieces, std::move(rules));
  if (!has_build_names && !digests.dropped_assert_path) return std::nullopt;
  return digests.code;
}

// Covers the lines of declarations that start with a directive and name no state space.
uint64_t digest_of_directives(const Pieces& pieces) {
  Sha256 hash;
  for_each_declarations(pieces, [&](std::string_view text) {
    while (!text.empty()) {
      const std::string_view line = text.substr(0, text.find('\n'));
      text.remove_prefix(std::min(line.size() + 1, text.size()));
      const auto has = [&](std::string_view space) { return search(line, space) != Bytes::npos; };
      if (line.starts_with('.') && !has(".global ") && !has(".const ") && !has(".shared "))
        hash.add(stable_name(line));
    }
  });
  return abbreviate(hash.digest());
}

}  // namespace

Result<Image> read_ptx_image(Bytes bytes, const PtxText& stripped) {
  const std::string_view source = up_to_nul(bytes);
  const Pieces pieces = cut_at_definitions(stripped);

  Image image;
  image.identity.kind = kPtxKind;
  image.identity.arch = target_of(stripped.text);
  image.identity.holds_code = !stripped.regular || !pieces.definitions.empty();
  if (image.identity.arch.empty()) return fail("its PTX names no target");

  const size_t kernel_count = std::count_if(pieces.definitions.begin(), pieces.definitions.end(),
                                            [](const Definition& each) { return each.is_kernel; });
  if (kernel_count > kMaxKernelsPerModule)
    return fail("it has more than the limit of {} kernels", kMaxKernelsPerModule);
  image.kernels.reserve(kernel_count);

  const PtxDigests digests = digests_of(pieces, {});
  uint64_t functions = 0;  // A sum, so that their order does not count.
  for (size_t i = 0; i < pieces.definitions.size(); ++i) {
    const Definition& definition = pieces.definitions[i];
    if (!definition.is_kernel) {
      functions += abbreviate(digests.definitions[i]);
      continue;
    }
    image.kernels.push_back({std::string(operand(definition.text, kEntry.size())),
                             digests.definitions[i], substance_of_ptx(definition.body)});
  }

  image.size = all_zero(bytes.substr(source.size())) ? source.size() : bytes.size();
  image.canonical = stripped.regular && image.size == source.size();
  if (!image.canonical) {
    image.identity.code = digest_as_stored(bytes.substr(0, image.size));
    return image;
  }
  image.identity.code = digests.code;
  image.identity.code2 = code2_digest(stripped.text, pieces, image.kernels);
  image.parts = {.instructions = abbreviate(digests.instructions),
                 .functions = functions,
                 .directives = digest_of_directives(pieces)};
  return image;
}

}  // namespace cuwarden
