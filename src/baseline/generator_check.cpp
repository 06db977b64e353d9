#include "baseline/generator_check.h"

#include <array>

#include "base/text.h"
#include "platform/host_elf.h"

namespace cuwarden {
namespace {

// Each is told by how a symbol's name starts, so that a renamed copy is refused too.
struct GeneralLoader {
  std::string_view what;
  std::string_view symbol;
  std::string_view file;
  bool even_if_imported = false;
};

constexpr std::string_view kLauncher =
    "Triton's launcher (to approve Triton, name SITE_PACKAGES/triton)";
constexpr std::string_view kExtension = "a Python extension, as CuPy and cuda-bindings are";

constexpr std::array<GeneralLoader, 14> kGeneralLoaders = {{
    {"the CUDA driver, or a stand-in for it", "cuModuleLoad", "libcuda.so"},
    {"the CUDA runtime", "__cudaRegisterFatBinary", "libcudart"},
    {"a foreign function interface", "ffi_call", "libffi", true},
    {"a foreign function interface", "Java_com_sun_jna_", "libjnidispatch"},
    {"part of cuda-bindings", "PyInit_cydriver", "cydriver."},
    {kLauncher, "PyInit_cuda_utils", "cuda_utils."},
    {kLauncher, "PyInit___triton_launcher", "__triton_launcher."},
    {"a Python interpreter", "Py_Initialize", "libpython"},
    {"a Python interpreter", "Py_BytesMain", "", true},
    {kExtension, "PyModule_Create", "", true},
    {kExtension, "PyInit_", ""},
    {kExtension, "PyModExport_", ""},
    // A load call can be a thread's start routine or a callback, and then returns to these.
    {"the C library", "__libc_start_main", "libc.so"},
    {"the dynamic loader", "_rtld_global", "ld-linux"},
}};

constexpr std::array<std::string_view, 2> kCompilerSymbols = {"nvrtcCompileProgram",
                                                              "__nvJitLinkComplete"};

// Runtimes of kernel languages, such as Warp's, export a C function that loads the user's code.
bool says_it_loads_code(const DynamicSymbol& symbol) {
  constexpr std::array<std::string_view, 8> kWords = {
      "loadmodule", "moduleload", "loadptx",         "loadcubin",
      "loadfatbin", "modload",    "libraryloaddata", "programcreatewithbinary"};
  if (!symbol.is_defined || symbol.name.starts_with("_Z")) return false;
  std::string letters;
  for (const char c : symbol.name) {
    if (c != '_') letters += static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  }
  return std::any_of(kWords.begin(), kWords.end(), [&](std::string_view word) {
    return letters.find(word) != std::string::npos;
  });
}

Error loads_anything(std::string_view what) {
  return fail(
      "it is {}, and loads whatever it is given, so it cannot be a generator; list the code "
      "instead, with `cuwarden learn --append` or a scan of its warmed cache",
      what);
}

}  // namespace

Status check_generator(std::string_view path, Bytes file) {
  const std::vector<DynamicSymbol> symbols = HostElf(file).dynamic_symbols();
  const auto has = [&](std::string_view start, bool even_if_imported) {
    return std::any_of(symbols.begin(), symbols.end(), [&](const DynamicSymbol& symbol) {
      return (symbol.is_defined || even_if_imported) && symbol.name.starts_with(start);
    });
  };
  const std::string_view name = path.substr(path.rfind('/') + 1);
  for (const GeneralLoader& loader : kGeneralLoaders) {
    if (has(loader.symbol, loader.even_if_imported) ||
        (!loader.file.empty() && name.starts_with(loader.file))) {
      return loads_anything(loader.what);
    }
  }
  if (const auto loader = std::find_if(symbols.begin(), symbols.end(), says_it_loads_code);
      loader != symbols.end()) {
    return loads_anything(
        fmt::format("a runtime for users' kernels, with {}", shorten(loader->name, 60)));
  }
  if (file.starts_with("#!")) return fail("it is a script; name the program that it runs");
  if (symbols.empty()) {
    return fail(
        "it is not a shared library or a dynamically linked program; name the file that a finding "
        "shows as its caller");
  }
  for (const std::string_view symbol : kCompilerSymbols) {
    if (!has(symbol, false)) continue;
    return fail(
        "it compiles whatever it is given, and loads nothing, so it cannot be a generator; name "
        "the file that a finding shows as its caller");
  }
  return Ok{};
}

bool names_load_call(Bytes file) {
  return search(file, "cuModuleLoad") != Bytes::npos ||
         search(file, "cuLibraryLoad") != Bytes::npos;
}

}  // namespace cuwarden
