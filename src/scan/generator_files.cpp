#include "scan/generator_files.h"

#include <algorithm>

#include "gpucode/triton_marks.h"
#include "model/generator.h"
#include "platform/host_elf.h"

namespace cuwarden {
namespace {

using Role = GeneratorFile::Role;

struct KnownLibrary {
  std::string_view name;
  std::string_view export_start;
  Role role;
};

// cuFFT is left out, since it links in a user's callbacks.
constexpr std::array<KnownLibrary, 7> kKnownLibraries = {{
    {"libcublasLt", "cublasLtMatmul", Role::kOwnOperators},
    {"libcudnn_graph", "cudnnBackendFinalize", Role::kOwnOperators},
    {"libcudnn_engines_runtime_compiled", "_ZN5cudnn", Role::kOwnOperators},
    {"libcudnn_cnn_infer", "cudnnBackendFinalize", Role::kOwnOperators},  // cuDNN 8
    // Without this export, a user's source could not be told from PyTorch's own.
    {kTorchLibrary, "_ZN2at4cuda22CompileAndLaunchKernel", Role::kTorch},
    {kTritonLibrary, "PyInit_libtriton", Role::kTriton},
    {"xla_cuda_plugin", "GetPjrtApi", Role::kCompiler},
}};

bool exports(Bytes file, std::string_view start) {
  const std::vector<DynamicSymbol> symbols = HostElf(file).dynamic_symbols();
  return std::any_of(symbols.begin(), symbols.end(), [&](const DynamicSymbol& symbol) {
    return symbol.is_defined && symbol.name.starts_with(start);
  });
}

}  // namespace

std::optional<GeneratorFile> recognise_generator(std::string_view path, Bytes file) {
  if (file_name_of(path).starts_with("ptxas") && file.starts_with("\177ELF")) {
    std::string version = assembler_version(file);
    if (!version.empty()) return GeneratorFile{Role::kAssembler, {}, std::move(version)};
  }
  for (const KnownLibrary& library : kKnownLibraries) {
    if (is_library(path, library.name) && exports(file, library.export_start))
      return GeneratorFile{library.role};
  }
  return std::nullopt;
}

void note_generator(const ScanOptions& options, std::string_view path, Bytes file, Node& node) {
  if (auto found = options.finds_generators ? recognise_generator(path, file) : std::nullopt)
    node.generator = std::make_unique<GeneratorFile>(std::move(*found));
}

}  // namespace cuwarden
