#pragma once

// The lines of a baseline file, as docs/formats.md describes them.

#include "base/json_reader.h"
#include "base/json_writer.h"
#include "baseline/baseline.h"

namespace cuwarden {

inline constexpr uint64_t kBaselineVersion = 1;

inline constexpr std::string_view kHeaderType = "cuwarden-baseline";
inline constexpr std::string_view kModuleType = "module";
inline constexpr std::string_view kRevocationType = "revocation";
inline constexpr std::string_view kKernelsType = "kernels";

void write_header(JsonLine& line, const BaselineHeader& header);
void write_source(JsonLine& line, const Source& source);
void write_traits(JsonLine& line, const std::vector<MiningTrait>& traits);

enum class LineUse { kStore, kShow };
std::string header_line(const Baseline& baseline, LineUse use = LineUse::kStore);
std::string module_line(const Digest& digest, const ModuleRecord& record);
std::string revocation_line(const Revocation& revocation);
std::string kernels_line(const Digest& digest, const ModuleDetail& detail);

// A shortcut for lines that `module_line` wrote. It gives nothing for any other spelling.
std::optional<Digest> digest_of_module_line(std::string_view line);

// Faults in single fields are left with the document that `line` came from.
BaselineHeader parse_header(const JsonObject& line);
ModuleRecord parse_module(const JsonObject& line);
Revocation parse_revocation(const JsonObject& line);
ModuleDetail parse_kernels(const JsonObject& line);
Digest parse_digest_field(const JsonObject& object, std::string_view name,
                          std::string_view scheme = kSha256Scheme);

}  // namespace cuwarden
