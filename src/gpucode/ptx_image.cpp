#include "gpucode/ptx_image.h"

#include "base/text.h"
#include "gpucode/anonymous_names.h"
#include "gpucode/bounds.h"
#include "gpucode/ptx_text.h"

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

}  // namespace

Result<Image> read_ptx_image(Bytes bytes) {
  const std::string_view source = up_to_nul(bytes);
  if (!starts_like_ptx(source)) return fail("it is not PTX");
  const PtxText stripped = TRY(strip_ptx(source));
  const std::string_view text = stripped.text;

  Image image;
  image.identity.kind = kPtxKind;
  image.identity.arch = target_of(text);
  image.identity.holds_code = !stripped.regular;
  if (image.identity.arch.empty()) return fail("its PTX names no target");

  AnonymousIds ids;
  DigestInput instructions;
  DigestInput declarations;
  size_t done = 0;
  size_t head_start = 0;
  for (const PtxText::Block& block : stripped.blocks) {
    const auto definition = last_definition(text.substr(head_start, block.open - head_start));
    const size_t start = head_start + (definition ? definition->start : 0);
    head_start = block.end;
    if (!definition) continue;
    ids.add_text(declarations, text.substr(done, start - done));
    DigestInput body;
    ids.add_text(body, text.substr(start, block.end - start));
    const Digest digest = body.finish();
    instructions.digest(digest);
    done = block.end;
    image.identity.holds_code = true;
    if (!definition->is_kernel) continue;
    if (image.kernels.size() == kMaxKernelsPerModule) {
      return fail("it has more than the limit of {} kernels", kMaxKernelsPerModule);
    }
    image.kernels.push_back({std::string(operand(text, start + kEntry.size())), digest});
  }
  ids.add_text(declarations, text.substr(done));

  image.size = all_zero(bytes.substr(source.size())) ? source.size() : bytes.size();
  image.canonical = stripped.regular && image.size == source.size();
  if (!image.canonical) {
    image.identity.code = digest_as_stored(bytes.substr(0, image.size));
    return image;
  }
  const Digest code = instructions.finish();
  image.identity.code =
      DigestInput().bytes(kPtxKind).digest(code).digest(declarations.finish()).finish();
  image.parts.instructions = abbreviate(code);
  return image;
}

}  // namespace cuwarden
