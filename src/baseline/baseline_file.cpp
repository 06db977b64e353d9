#include "baseline/baseline_file.h"

#include "base/file.h"
#include "base/text.h"
#include "baseline/records.h"
#include "baseline/zstd_lines.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxFileSize = 1 << 30;

// A skippable frame, which zstd tools ignore, ends the file with the digest of all before it. That
// vouches for the kernel detail without unpacking it.
struct Seal {
  uint32_t magic = ZSTD_MAGIC_SKIPPABLE_START;
  uint32_t size = sizeof(Digest);
  Digest digest{};
};

class RecordReader {
 public:
  explicit RecordReader(Bytes packed) : lines_(packed) {}

  // Hands the next line to `use`, after checking that it has the given type.
  template <class Use>
  Status read(std::string_view type, Use use) {
    const auto line = TRY(lines_.next());
    if (!line) return fail("it is truncated: a \"{}\" record is missing", type);
    const Status used = [&]() -> Status {
      const JsonObject object = TRY(document_.parse(*line));
      if (object.text("type") != type) return fail("a \"{}\" record was expected", type);
      TRY(use(object));
      return document_.check();
    }();
    if (!used) return fail("line {}: {}", lines_.line_number(), used.error().message);
    return Ok{};
  }

  Status skip(uint64_t count) {
    while (lines_.line_number() < count && TRY(lines_.next())) {
    }
    return Ok{};
  }

  Status expect_end() {
    if (TRY(lines_.next()))
      return fail("line {}: it follows the last record", lines_.line_number());
    return Ok{};
  }

 private:
  ZstdLineReader lines_;
  JsonDocument document_;
};

Status check_compatible(const JsonObject& header) {
  const uint64_t version = header.number("version");
  if (version > kBaselineVersion) {
    return fail("it has format version {}, and this cuwarden reads up to {}; upgrade cuwarden",
                version, kBaselineVersion);
  }
  if (version == 0) header.reject("version");
  if (header.text("scheme") != kCodeScheme) {
    return fail("its digest scheme \"{}\" is not known; upgrade cuwarden",
                shorten(header.text("scheme"), 20));
  }
  return Ok{};
}

Result<Baseline> read_trust(Bytes packed) {
  RecordReader reader(packed);
  Baseline trust;
  uint64_t modules = 0;
  uint64_t revocations = 0;
  TRY(reader.read(kHeaderType, [&](const JsonObject& line) {
    trust.header = parse_header(line);
    modules = line.number("modules");
    revocations = line.number("revocations");
    return check_compatible(line);
  }));
  while (trust.modules.size() < modules) {
    TRY(reader.read(kModuleType, [&](const JsonObject& line) -> Status {
      const Digest digest = parse_digest_field(line, "digest");
      if (!trust.modules.empty() && digest <= trust.modules.rbegin()->first) {
        return fail("the modules are not sorted by digest");
      }
      trust.modules.emplace_hint(trust.modules.end(), digest, parse_module(line));
      return Ok{};
    }));
  }
  while (trust.revocations.size() < revocations) {
    TRY(reader.read(kRevocationType, [&](const JsonObject& line) -> Status {
      if (!trust.revocations.insert(parse_revocation(line)).second) return fail("it is a repeat");
      return Ok{};
    }));
  }
  return trust;
}

}  // namespace

Result<std::string> read_baseline_bytes(const std::string& path) {
  return read_file(path, kMaxFileSize);
}

Result<BaselineFile> BaselineFile::open(const std::string& path) {
  return parse(TRY(read_baseline_bytes(path))).about(path);
}

Result<BaselineFile> BaselineFile::parse(std::string bytes) {
  if (read_at<uint32_t>(bytes, 0) != ZSTD_MAGICNUMBER) {
    return fail("it is not a baseline; make one with `cuwarden learn` or `cuwarden scan`");
  }
  BaselineFile file;
  file.bytes_ = std::move(bytes);
  const Bytes all = file.bytes_;
  const Bytes body = all.substr(0, all.size() - std::min(all.size(), sizeof(Seal)));
  const Bytes end = all.substr(body.size());
  Sha256 hash;
  const Seal expected{.digest = hash.add(body).digest()};
  file.digest_ = hash.add(end).digest();
  const bool sealed = end.starts_with(bytes_of(expected).substr(0, offsetof(Seal, digest)));
  if (sealed && end != bytes_of(expected))
    return fail("it is damaged: its checksum does not match");

  file.trust_ = TRY(read_trust(all));
  file.trust_lines_ = 1 + file.trust_.modules.size() + file.trust_.revocations.size();
  // One that was repacked by hand, or cut short, has to be read through.
  if (!sealed)
    TRY(file.for_each_detail([](const Digest&, const ModuleRecord&, const ModuleDetail&) {}));
  return file;
}

Status BaselineFile::for_each_detail(const DetailVisitor& visit) const {
  RecordReader reader(bytes_);
  TRY(reader.skip(trust_lines_));
  for (const auto& module : trust_.modules) {
    ModuleDetail detail;
    TRY(reader.read(kKernelsType, [&](const JsonObject& line) -> Status {
      detail = parse_kernels(line);
      if (parse_digest_field(line, "digest") != module.first) line.reject("digest");
      if (detail.images.size() != module.second.images.size()) line.reject("images");
      return Ok{};
    }));
    visit(module.first, module.second, std::move(detail));
  }
  return reader.expect_end();
}

Result<Baseline> BaselineFile::read_whole() const {
  Baseline whole = trust_;
  TRY(for_each_detail([&](const Digest& digest, const ModuleRecord&, ModuleDetail detail) {
    whole.modules[digest].detail = std::move(detail);
  }));
  return whole;
}

Result<Baseline> read_baseline(const std::string& path) {
  return TRY(BaselineFile::open(path)).read_whole().about(path);
}

Result<std::string> encode_baseline(const Baseline& baseline) {
  ZstdLineWriter writer;
  TRY(writer.write(header_line(baseline)));
  for (const auto& [digest, record] : baseline.modules)
    TRY(writer.write(module_line(digest, record)));
  for (const Revocation& revocation : baseline.revocations) {
    TRY(writer.write(revocation_line(revocation)));
  }
  for (const auto& [digest, record] : baseline.modules) {
    TRY(writer.write(kernels_line(digest, record.detail)));
  }
  TRY(writer.end_frame());
  std::string bytes = writer.take();
  const Seal seal{.digest = sha256(bytes)};
  return std::move(bytes.append(bytes_of(seal)));
}

}  // namespace cuwarden
