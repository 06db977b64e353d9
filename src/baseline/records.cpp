#include "baseline/records.h"

#include "base/text.h"
#include "model/event_codec.h"

namespace cuwarden {
namespace {

constexpr std::array<std::string_view, 2> kGeneratorLists = {"generators", "scoped_generators"};
constexpr std::string_view kAlteredFiles = "altered_files";
constexpr size_t kShortDigits = 2 * sizeof(uint64_t);

void write_time(JsonLine& line, std::string_view name, const std::optional<Time>& time) {
  if (time) line.field(name, time_text(*time));
}

std::optional<Time> parse_time_field(const JsonObject& object, std::string_view name) {
  if (!object.has(name)) return std::nullopt;
  const auto time = parse_time(object.text(name));
  if (!time) object.reject(name);
  return time;
}

std::set<std::string> parse_set(const JsonObject& object, std::string_view name) {
  const std::vector<std::string> texts = object.optional_texts(name);
  return {texts.begin(), texts.end()};
}

uint64_t parse_short_digest(const JsonObject& object, std::string_view name, std::string_view hex) {
  uint64_t digest = 0;
  if (!from_hex(hex, &digest, sizeof digest)) object.reject(name);
  return digest;
}

std::vector<std::string> digest_texts(const std::set<Digest>& digests, std::string_view scheme) {
  std::vector<std::string> texts;
  texts.reserve(digests.size());
  for (const Digest& digest : digests) texts.push_back(digest_text(digest, scheme));
  return texts;
}

std::set<Digest> parse_digests(const JsonObject& object, std::string_view name,
                               std::string_view scheme) {
  std::set<Digest> digests;
  for (const std::string& text : object.texts(name)) {
    const auto digest = parse_digest(text, scheme);
    if (!digest) object.reject(name);
    digests.insert(digest.value_or(Digest{}));
  }
  return digests;
}

ImageIdentity parse_image(const JsonObject& object) {
  ImageIdentity image;
  image.kind = object.text("kind");
  image.arch = object.text("arch");
  image.code = parse_digest_field(object, "code_digest", kCodeScheme);
  if (object.has("settings")) image.settings = parse_digest_field(object, "settings");
  if (object.has("code2_digest"))
    image.code2 = parse_digest_field(object, "code2_digest", kCode2Scheme);
  image.holds_code = !object.optional_flag("no_code");
  return image;
}

Source parse_source(const JsonObject& object) {
  Source source;
  source.how = object.text("how");
  source.path = object.optional_text("path");
  source.package = object.optional_text("package");
  source.version = object.optional_text("version");
  source.by = object.optional_text("by");
  source.reason = object.optional_text("reason");
  source.until = parse_time_field(object, "until");
  source.kind = object.optional_text("kind");
  source.assemblers = parse_set(object, "assemblers");
  return source;
}

template <class Files>
void write_files(JsonLine& line, std::string_view name, const Files& files) {
  if (files.empty()) return;
  line.objects(name, files, [&](const auto& file) {
    write_source(line.field("digest", digest_text(file.first)), file.second);
  });
}

void parse_files(const JsonObject& line, std::string_view name,
                 std::set<std::pair<Digest, Source>>& files) {
  if (!line.has(name)) return;
  for (const JsonObject& file : line.objects(name))
    files.emplace(parse_digest_field(file, "digest"), parse_source(file));
}

constexpr std::array<std::pair<std::string_view, Substance>, 2> kSlightKernelFields = {
    {{"empty", Substance::kEmpty}, {"trivial", Substance::kTrivial}}};

void write_substances(JsonLine& line, const std::vector<KernelRecord>& kernels) {
  for (const auto& [field, substance] : kSlightKernelFields) {
    std::vector<uint64_t> places;
    for (size_t i = 0; i < kernels.size(); ++i) {
      if (kernels[i].substance == substance) places.push_back(i);
    }
    line.values_unless_empty(field, places);
  }
}

void parse_substances(const JsonObject& object, std::vector<KernelRecord>& kernels) {
  for (const auto& [field, substance] : kSlightKernelFields) {
    if (!object.has(field)) continue;
    for (const uint64_t place : object.numbers(field)) {
      if (place >= kernels.size()) return object.reject(field);
      kernels[place].substance = substance;
    }
  }
}

// Most images have no device function, so zero is written as an empty text.
void write_part(JsonLine& line, std::string_view name, std::optional<uint64_t> part) {
  if (part) line.field(name, *part == 0 ? "" : to_hex(bytes_of(*part)));
}

std::optional<uint64_t> parse_part(const JsonObject& object, std::string_view name) {
  if (!object.has(name)) return std::nullopt;
  const std::string_view hex = object.text(name);
  return hex.empty() ? 0 : parse_short_digest(object, name, hex);
}

ImageDetail parse_image_detail(const JsonObject& object, size_t name_count) {
  ImageDetail image;
  image.parts.instructions =
      parse_short_digest(object, "instructions", object.text("instructions"));
  image.parts.attributes = parse_short_digest(object, "attributes", object.text("attributes"));
  image.parts.functions = parse_part(object, "functions");
  image.parts.directives = parse_part(object, "directives");
  const std::vector<uint64_t> names = object.numbers("kernels");
  const std::string_view digests = object.text("digests");
  if (digests.size() != names.size() * kShortDigits) {
    object.reject("digests");
    return image;
  }
  image.kernels.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] >= name_count) object.reject("kernels");
    const std::string_view hex = digests.substr(i * kShortDigits, kShortDigits);
    image.kernels.push_back({static_cast<uint32_t>(names[i]), Substance::kSubstantial,
                             parse_short_digest(object, "digests", hex)});
  }
  parse_substances(object, image.kernels);
  return image;
}

}  // namespace

void write_header(JsonLine& line, const BaselineHeader& header) {
  line.field("workload", header.workload).field_unless_empty("release", header.release);
  if (header.serial) line.field("serial", *header.serial);
  write_time(line, "expires", header.expires);
  line.field("scheme", kCodeScheme);
  line.values_unless_empty("drivers", header.drivers).values_unless_empty("gpus", header.gpus);
  line.values_unless_empty("incomplete", header.incomplete);
}

void write_source(JsonLine& line, const Source& source) {
  line.field("how", source.how).field_unless_empty("path", source.path);
  line.field_unless_empty("package", source.package).field_unless_empty("version", source.version);
  line.field_unless_empty("by", source.by).field_unless_empty("reason", source.reason);
  write_time(line, "until", source.until);
  line.field_unless_empty("kind", source.kind).values_unless_empty("assemblers", source.assemblers);
}

void write_traits(JsonLine& line, const std::vector<MiningTrait>& traits) {
  line.objects("mining_traits", traits, [&](const MiningTrait& trait) {
    line.field("kernel", trait.kernel).field("sign", trait.sign);
  });
}

std::string header_line(const Baseline& baseline, LineUse use) {
  JsonLine line;
  line.field("type", kHeaderType).field("version", kBaselineVersion);
  write_header(line, baseline.header);
  // An earlier release passes over a list that it does not know, and so trusts less. It would take
  // a generator with a kind for one that is trusted in full.
  std::array<std::vector<Approval>, kGeneratorLists.size()> lists;
  for (const Approval& generator : baseline.header.generators)
    lists.at(use == LineUse::kStore && !generator.second.kind.empty() ? 1 : 0).push_back(generator);
  for (size_t i = 0; i < lists.size(); ++i) write_files(line, kGeneratorLists.at(i), lists.at(i));
  write_files(line, kAlteredFiles, baseline.header.altered_files);
  line.field("modules", baseline.modules.size()).field("revocations", baseline.revocations.size());
  return line.finish();
}

std::string module_line(const Digest& digest, const ModuleRecord& record) {
  JsonLine line;
  line.field("type", kModuleType).field("digest", digest_text(digest));
  line.field("format", name_of(record.format)).field("size", record.size);
  line.values_unless_empty("packed", digest_texts(record.packed, kSha256Scheme));
  line.objects("images", record.images, [&](const ImageIdentity& image) {
    line.field("kind", image.kind).field("arch", image.arch);
    if (image.settings) line.field("settings", digest_text(*image.settings));
    line.field("code_digest", digest_text(image.code, kCodeScheme));
    if (image.code2) line.field("code2_digest", digest_text(*image.code2, kCode2Scheme));
    if (!image.holds_code) line.flag("no_code", true);
  });
  line.objects("sources", record.sources,
               [&](const Source& source) { write_source(line, source); });
  if (record.was_searched) write_traits(line, record.traits);
  return line.finish();
}

std::string revocation_line(const Revocation& revocation) {
  JsonLine line;
  line.field("type", kRevocationType).field("digest", digest_text(revocation.module));
  line.values("code_digests", digest_texts(revocation.code, kCodeScheme));
  line.values_unless_empty("code2_digests", digest_texts(revocation.code2, kCode2Scheme));
  line.field("by", revocation.by).field("reason", revocation.reason);
  return line.finish();
}

std::string kernels_line(const Digest& digest, const ModuleDetail& detail) {
  JsonLine line;
  line.field("type", kKernelsType)
      .field("digest", digest_text(digest))
      .values("names", detail.names);
  line.objects("images", detail.images, [&](const ImageDetail& image) {
    std::vector<uint64_t> names;
    std::string digests;
    for (const KernelRecord& kernel : image.kernels) {
      names.push_back(kernel.name);
      digests += bytes_of(kernel.digest);
    }
    line.field("instructions", to_hex(bytes_of(image.parts.instructions)));
    line.field("attributes", to_hex(bytes_of(image.parts.attributes)));
    write_part(line, "functions", image.parts.functions);
    write_part(line, "directives", image.parts.directives);
    line.field("digests", to_hex(digests)).values("kernels", names);
    write_substances(line, image.kernels);
  });
  return line.finish();
}

std::optional<Digest> digest_of_module_line(std::string_view line) {
  if (!consume(line, R"({"type":"module","digest":")")) return std::nullopt;
  return parse_digest(line.substr(0, line.find('"')));
}

Digest parse_digest_field(const JsonObject& object, std::string_view name,
                          std::string_view scheme) {
  const auto digest = parse_digest(object.text(name), scheme);
  if (!digest) object.reject(name);
  return digest.value_or(Digest{});
}

BaselineHeader parse_header(const JsonObject& line) {
  BaselineHeader header;
  header.workload = line.text("workload");
  if (!check_workload_name(header.workload)) line.reject("workload");
  header.release = line.optional_text("release");
  if (line.has("serial")) header.serial = line.number("serial");
  header.expires = parse_time_field(line, "expires");
  header.drivers = parse_set(line, "drivers");
  header.gpus = parse_set(line, "gpus");
  header.incomplete = parse_set(line, "incomplete");
  for (const std::string_view list : kGeneratorLists) parse_files(line, list, header.generators);
  parse_files(line, kAlteredFiles, header.altered_files);
  return header;
}

ModuleRecord parse_module(const JsonObject& line) {
  ModuleRecord record;
  const auto format = parse_format(line.text("format"));
  if (!format) line.reject("format");
  record.format = format.value_or(Format::kOther);
  record.size = line.number("size");
  if (line.has("packed")) record.packed = parse_digests(line, "packed", kSha256Scheme);
  const std::vector<JsonObject> images = line.objects("images");
  record.images.reserve(images.size());
  for (const JsonObject& image : images) record.images.push_back(parse_image(image));
  for (const JsonObject& source : line.objects("sources"))
    record.sources.insert(parse_source(source));
  if (record.sources.empty()) line.reject("sources");
  if (line.has("mining_traits")) record.add_searched_traits(read_traits(line));
  return record;
}

Revocation parse_revocation(const JsonObject& line) {
  Revocation revocation;
  revocation.module = parse_digest_field(line, "digest");
  revocation.code = parse_digests(line, "code_digests", kCodeScheme);
  if (line.has("code2_digests"))
    revocation.code2 = parse_digests(line, "code2_digests", kCode2Scheme);
  revocation.by = line.text("by");
  revocation.reason = line.text("reason");
  return revocation;
}

ModuleDetail parse_kernels(const JsonObject& line) {
  ModuleDetail detail;
  detail.names = line.texts("names");
  for (const JsonObject& image : line.objects("images")) {
    detail.images.push_back(parse_image_detail(image, detail.names.size()));
  }
  return detail;
}

}  // namespace cuwarden
