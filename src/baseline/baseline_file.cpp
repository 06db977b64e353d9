#include "baseline/baseline_file.h"

#include "base/file.h"
#include "base/text.h"
#include "baseline/records.h"
#include "baseline/zstd_lines.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxFileSize = 1 << 30;

// A skippable frame, which zstd tools ignore, ends the file with the digest of all before it. That
// vouches for the records without parsing them.
struct Seal {
  uint32_t magic = ZSTD_MAGIC_SKIPPABLE_START;
  uint32_t size = sizeof(Digest);
  Digest digest{};
};

// Hands a line to `use`, after checking that it has the given type.
template <class Use>
Status parse_record(JsonDocument& document, std::string_view line, std::string_view type, Use use) {
  const JsonObject object = TRY(document.parse(line));
  if (object.text("type") != type) return fail("a \"{}\" record was expected", type);
  TRY(use(object));
  return document.check();
}

Status on_line(uint64_t number, Status status) {
  return status ? status : std::move(status).about(fmt::format("line {}", number));
}

class RecordReader {
 public:
  explicit RecordReader(Bytes packed) : lines_(packed) {}

  template <class Use>
  Status read_text(std::string_view type, Use use) {
    const auto line = TRY(lines_.next());
    if (!line) return fail("it is truncated: a \"{}\" record is missing", type);
    return on_line(lines_.line_number(), use(*line));
  }

  template <class Use>
  Status read(std::string_view type, Use use) {
    return read_text(
        type, [&](std::string_view line) { return parse_record(document_, line, type, use); });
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

Result<ModuleDetail> read_detail(RecordReader& reader, const Digest& digest,
                                 const ModuleRecord& record) {
  ModuleDetail detail;
  TRY(reader.read(kKernelsType, [&](const JsonObject& line) -> Status {
    detail = parse_kernels(line);
    if (parse_digest_field(line, "digest") != digest) line.reject("digest");
    if (detail.images.size() != record.images.size()) line.reject("images");
    return Ok{};
  }));
  return detail;
}

Status check_compatible(const JsonObject& header) {
  const uint64_t version = header.number("version");
  if (version > kBaselineVersion) {
    return fail("it has format version {}, and this cuwarden reads up to {}; {}", version,
                kBaselineVersion, kUpgradeAdvice);
  }
  if (version == 0) header.reject("version");
  if (header.text("scheme") != kCodeScheme) {
    return fail("its digest scheme \"{}\" is not known; {}", shorten(header.text("scheme"), 20),
                kUpgradeAdvice);
  }
  return Ok{};
}

}  // namespace

Status BaselineFile::read_trust() {
  RecordReader reader(bytes_);
  uint64_t modules = 0;
  uint64_t revocations = 0;
  TRY(reader.read(kHeaderType, [&](const JsonObject& line) {
    header_ = parse_header(line);
    modules = line.number("modules");
    revocations = line.number("revocations");
    return check_compatible(line);
  }));
  while (modules_.size() < modules) {
    TRY(reader.read_text(kModuleType,
                         [this](std::string_view line) { return add_module_line(line); }));
  }
  while (revocations_.size() < revocations) {
    TRY(reader.read(kRevocationType, [&](const JsonObject& line) -> Status {
      if (!revocations_.insert(parse_revocation(line)).second) return fail("it is a repeat");
      return Ok{};
    }));
  }
  return Ok{};
}

Status BaselineFile::add_module_line(std::string_view line) {
  std::optional<Digest> digest = digest_of_module_line(line);
  if (!digest) {
    TRY(parse_record(parser_->document, line, kModuleType, [&](const JsonObject& object) -> Status {
      digest = parse_digest_field(object, "digest");
      return Ok{};
    }));
  }
  if (!digest || (!modules_.empty() && *digest <= modules_.back().digest)) {
    return fail("the modules are not sorted by digest");
  }
  const size_t start = module_text_.size();
  if (start + line.size() > module_text_.capacity())
    TRY(module_text_.resize(2 * (start + line.size())));
  TRY(module_text_.resize(start + line.size()));
  line.copy(module_text_.data() + start, line.size());
  modules_.push_back({*digest, start, line.size(), nullptr});
  return Ok{};
}

Result<const ModuleRecord*> BaselineFile::record_of(const ModuleLine& line) const {
  const std::lock_guard lock(parser_->mutex);
  if (line.record) return line.record.get();
  ModuleRecord record;
  TRY(on_line(2 + (&line - modules_.data()),
              parse_record(parser_->document, module_text_.bytes().substr(line.start, line.size),
                           kModuleType, [&](const JsonObject& object) -> Status {
                             record = parse_module(object);
                             return Ok{};
                           })));
  line.record = std::make_unique<const ModuleRecord>(std::move(record));
  return line.record.get();
}

const BaselineFile::ModuleLine* BaselineFile::line_of(const Digest& digest) const {
  const auto line =
      std::partition_point(modules_.begin(), modules_.end(),
                           [&](const ModuleLine& other) { return other.digest < digest; });
  return line == modules_.end() || line->digest != digest ? nullptr : &*line;
}

const ModuleRecord* BaselineFile::find(const Digest& digest) const {
  const ModuleLine* line = line_of(digest);
  if (line == nullptr) return nullptr;
  const auto record = record_of(*line);
  return record ? *record : nullptr;
}

void BaselineFile::for_each_module(
    const std::function<void(const Digest&, const ModuleRecord&)>& visit) const {
  for (const ModuleLine& line : modules_) {
    if (const auto record = record_of(line)) visit(line.digest, **record);
  }
}

Result<std::string> read_baseline_bytes(const std::string& path) {
  return read_file(path, kMaxFileSize);
}

Result<BaselineFile> BaselineFile::open(const std::string& path) {
  return parse(TRY(read_baseline_bytes(path)), path).about(path);
}

Result<BaselineFile> BaselineFile::parse(std::string bytes, std::string path) {
  if (read_at<uint32_t>(bytes, 0) != ZSTD_MAGICNUMBER) {
    return fail("it is not a baseline; make one with `cuwarden learn` or `cuwarden scan`");
  }
  BaselineFile file;
  file.path_ = std::move(path);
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

  TRY(file.read_trust());
  // One that was repacked by hand, or cut short, has to be read through.
  if (!sealed)
    TRY(file.for_each_detail([](const Digest&, const ModuleRecord&, const ModuleDetail&) {}));
  return file;
}

Status BaselineFile::for_each_detail(const DetailVisitor& visit) const {
  RecordReader reader(bytes_);
  TRY(reader.skip(1 + modules_.size() + revocations_.size()));
  for (const ModuleLine& module : modules_) {
    const ModuleRecord* record = TRY(record_of(module));
    visit(module.digest, *record, TRY(read_detail(reader, module.digest, *record)));
  }
  return reader.expect_end();
}

Result<std::map<Digest, ModuleDetail>> BaselineFile::details_of(
    const std::set<Digest>& digests) const {
  std::map<Digest, ModuleDetail> details;
  RecordReader reader(bytes_);
  for (const Digest& digest : digests) {
    const ModuleLine* line = line_of(digest);
    if (line == nullptr) continue;
    TRY(reader.skip(1 + modules_.size() + revocations_.size() + (line - modules_.data())));
    details[digest] = TRY(read_detail(reader, digest, *TRY(record_of(*line))));
  }
  return details;
}

Result<Baseline> BaselineFile::read_whole() const {
  Baseline whole{header_, {}, revocations_};
  TRY(for_each_detail([&](const Digest& digest, const ModuleRecord& record, ModuleDetail detail) {
    whole.modules.emplace_hint(whole.modules.end(), digest, record)->second.detail =
        std::move(detail);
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

Result<SharedBaseline> as_file(const Baseline& baseline) {
  return std::make_shared<const BaselineFile>(
      TRY(BaselineFile::parse(TRY(encode_baseline(baseline)))));
}

}  // namespace cuwarden
