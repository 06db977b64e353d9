#pragma once

#include <string_view>

namespace cuwarden {

// The kinds of generator. One without a kind is trusted for all that it loads from memory.
inline constexpr std::string_view kTorchGenerator = "pytorch_operators";
inline constexpr std::string_view kTritonGenerator = "triton";

// How the file names of two libraries start. The sensors gather more evidence where they meet them,
// but trust rests on their digests.
inline constexpr std::string_view kTorchLibrary = "libtorch_cuda";
inline constexpr std::string_view kTritonLibrary = "libtriton";

// Whether `path` is that library, perhaps with a version, or with the hash that wheels add.
inline bool is_library(std::string_view path, std::string_view library) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.substr(0, path.find_first_of(".-")) == library;
}

// NVIDIA's libraries that unpack or build only their own kernels, such as libcudnn_graph.
inline bool is_named_like_own_operator_library(std::string_view path) {
  path.remove_prefix(path.rfind('/') + 1);
  return path.starts_with("libcublas") || path.starts_with("libcudnn");
}

inline bool is_compiler_library(std::string_view path) {
  return is_library(path, kTorchLibrary) || is_library(path, kTritonLibrary);
}

}  // namespace cuwarden
