#include "verdict/generators.h"

#include "base/text.h"

namespace cuwarden {
namespace {

// "libcufft" from "/usr/lib/libcufft.so.12.0.0.61", which an upgrade leaves the same.
std::string_view library_name(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.substr(0, path.find('.'));
}

template <class Fits>
bool has_approval(const BaselineSet& baselines, Fits fits) {
  return std::ranges::any_of(baselines.files(), [&](const auto& baseline) {
    const std::set<Approval>& generators = baseline->header().generators;
    return std::any_of(generators.begin(), generators.end(), [&](const Approval& generator) {
      return fits(generator.first, generator.second);
    });
  });
}

// PyTorch's exported functions that compile what a user wrote, by how their names start.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> kUserCodeEntries = {{
    {"_ZN2at4cuda22CompileAndLaunchKernel", "torch.cuda.jiterator built it from a user's source"},
    {"_ZN5torch3jit", "TorchScript built it from a user's program"},
}};
// An operator calls a launcher, which calls the jiterator. With fewer, the library only passed on
// the call of some other code.
constexpr size_t kFewestOperatorFrames = 3;
// Where PyTorch keeps those of its operators that are written in Triton.
constexpr std::string_view kTorchOperatorFolder = "/torch/_native/";

std::string doubt_about_memory(std::optional<Origin> origin) {
  if (!origin) return "it is not known to have come from memory";
  return origin == Origin::kMemory ? "" : "it came from a file, which belongs in the baseline";
}

std::string doubt_about_jiterator(const ModuleRecord& module, const Caller& caller) {
  if (module.format == Format::kFatbin) return "it is a fatbin, which the jiterator never makes";
  const auto frames = caller.frames ? caller.frames() : Error{"its stack was not recorded"};
  if (!frames) return "it is not known to be one of PyTorch's operators: " + frames.error().message;
  const auto functions = split(*frames, "\n");
  for (const std::string_view function : functions) {
    for (const auto& [entry, doubt] : kUserCodeEntries) {
      if (function.starts_with(entry)) return std::string(doubt);
    }
  }
  return functions.size() < kFewestOperatorFrames ? "none of PyTorch's operators asked for it" : "";
}

std::string doubt_about_assembler(const TritonMarks& marks, const Source& approval) {
  const auto matches = [&](const std::string& version) {
    return version == marks.assembler || version.starts_with(marks.assembler + ".");
  };
  if (std::any_of(approval.assemblers.begin(), approval.assemblers.end(), matches)) return "";
  return fmt::format("its ptxas, \"{}\", is not that Triton's", shorten(marks.assembler, 20));
}

// Weighs one module against one approval after another.
class Evidence {
 public:
  Evidence(const ModuleRecord& module, std::optional<Origin> origin, const Caller& caller)
      : module_(module), origin_(origin), caller_(caller) {}

  // The library of the process's that would have to be the approved file, and its digest.
  struct Suspect {
    std::string_view name;
    std::optional<Digest> digest;
  };

  std::optional<Suspect> suspect_for(const Digest& digest, const Source& approval) {
    if (approval.kind == kTritonGenerator)
      return module_.triton ? std::optional(library(kTritonLibrary, digest)) : std::nullopt;
    if (approval.kind == kTorchGenerator && is_torch_operator_in_triton(module_))
      return library(kTorchLibrary, digest);
    // A kind that a later release has added trusts nothing.
    if (caller_.path.empty() || !(approval.kind.empty() || approval.kind == kTorchGenerator))
      return std::nullopt;
    if (!calling_file_)
      calling_file_ = {library_name(caller_.path),
                       caller_.digest ? caller_.digest() : std::nullopt};
    return calling_file_;
  }

  std::string doubt_under(const Source& approval) const {
    if (module_.count_opaque_images() != 0)
      return "it has an image that cannot be searched for mining traits";
    if (approval.kind == kTritonGenerator)
      return doubt_about_assembler(module_.triton.value_or(TritonMarks{}), approval);
    if (approval.kind == kTorchGenerator && is_torch_operator_in_triton(module_)) return "";
    if (std::string doubt = doubt_about_memory(origin_); !doubt.empty()) return doubt;
    return approval.kind == kTorchGenerator ? doubt_about_jiterator(module_, caller_) : "";
  }

 private:
  Suspect library(std::string_view name, const Digest& wanted) const {
    return {name, caller_.library_digest ? caller_.library_digest(name, wanted) : std::nullopt};
  }

  const ModuleRecord& module_;
  const std::optional<Origin> origin_;
  const Caller& caller_;
  std::optional<Suspect> calling_file_;
};

std::string why_not_that_build(const Source& approval, const Evidence::Suspect& suspect) {
  if (approval.kind == kTritonGenerator) {
    return suspect.digest ? "Triton made it, but the process's Triton is not the approved build"
                          : "Triton made it, but nothing shows that the process had Triton";
  }
  if (library_name(approval.path) != suspect.name) return "";
  return suspect.digest ? "its caller is not the approved build of that generator"
                        : "its caller's file has been replaced, or cannot be read";
}

}  // namespace

GeneratorTrust generator_trust(const ModuleRecord& module, std::optional<Origin> origin,
                               const Caller& caller, const BaselineSet& baselines, Time time) {
  // A module that was found in a file has no caller.
  if (!origin && caller.path.empty() && !caller.library_digest) return {};
  Evidence evidence(module, origin, caller);
  GeneratorTrust best;
  for (const auto& baseline : baselines.files()) {
    for (const auto& [digest, approval] : baseline->header().generators) {
      const auto suspect = evidence.suspect_for(digest, approval);
      if (!suspect) continue;
      if (suspect->digest != digest) {
        if (best.doubt.empty()) best.doubt = why_not_that_build(approval, *suspect);
      } else if (baselines.is_revoked(digest)) {
        return {.doubt = "its generator was revoked"};
      } else if (approval.holds_at(time)) {
        best = {digest, &approval, baseline.get(), evidence.doubt_under(approval)};
        if (best.holds()) return best;
      } else if (!best.generator) {
        best.doubt = "the approval of its generator has run out";
      }
    }
  }
  if (!best.generator && best.doubt.empty() && module.triton)
    best.doubt = "Triton made it, and `baseline approve --generator` can trust Triton";
  return best;
}

bool looks_like_stock_operator(const ModuleRecord& module, std::optional<Origin> origin,
                               const Caller& caller) {
  if (origin != Origin::kMemory) return false;
  return is_library(caller.path, kTorchLibrary) ? doubt_about_jiterator(module, caller).empty()
                                                : is_named_like_own_operator_library(caller.path);
}

bool is_torch_operator_in_triton(const ModuleRecord& module) {
  return module.triton &&
         module.triton->source_folder.find(kTorchOperatorFolder) != std::string::npos;
}

bool is_named_like_generator(std::string_view path, const BaselineSet& baselines) {
  return has_approval(baselines, [&](const Digest&, const Source& approval) {
    return approval.kind.empty() && library_name(approval.path) == library_name(path);
  });
}

bool still_approves(const Digest& generator, std::string_view kind, const BaselineSet& baselines,
                    Time time) {
  return !baselines.is_revoked(generator) &&
         has_approval(baselines, [&](const Digest& digest, const Source& approval) {
           return digest == generator && approval.kind == kind && approval.holds_at(time);
         });
}

}  // namespace cuwarden
