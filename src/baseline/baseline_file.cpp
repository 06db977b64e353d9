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

  Result<std::string_view> next(std::string_view type) {
    const auto line = TRY(lines_.next());
    if (!line) return fail("it is truncated: a \"{}\" record is missing", type);
    return *line;
  }

  template <class Use>
  Status read_text(std::string_view type, Use use) {
    const std::string_view line = TRY(next(type));
    return on_line(lines_.line_number(), use(line));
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

  JsonDocument& document() { return document_; }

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

Bytes end_of(Bytes file) {
  return file.substr(file.size() - std::min(file.size(), sizeof(Seal)));
}

// Fails for what is no baseline, or does not match its seal.
Result<bool> is_sealed(const BaselineBytes& bytes) {
  if (read_at<uint32_t>(*bytes.all, 0) != ZSTD_MAGICNUMBER)
    return fail("it is not a baseline; make one with `cuwarden learn` or `cuwarden scan`");
  const Seal expected{.digest = bytes.digest_before_seal};
  const Bytes end = end_of(*bytes.all);
  if (!end.starts_with(bytes_of(expected).substr(0, offsetof(Seal, digest)))) return false;
  if (end != bytes_of(expected)) return fail("it is damaged: its checksum does not match");
  return true;
}

Result<Digest> digest_of_module(std::string_view line, JsonDocument& document) {
  if (const auto quickly = digest_of_module_line(line)) return *quickly;
  Digest digest{};
  TRY(parse_record(document, line, kModuleType, [&](const JsonObject& object) -> Status {
    digest = parse_digest_field(object, "digest");
    return Ok{};
  }));
  return digest;
}

using ModuleLineVisitor = std::function<Status(const Digest&, std::string_view)>;

// All before the kernel detail. Without a visitor, it unpacks the modules only to get past them.
Result<BaselineSummary> read_trust(Bytes bytes, const ModuleLineVisitor& visit) {
  RecordReader reader(bytes);
  BaselineSummary summary;
  uint64_t modules = 0;
  uint64_t revocations = 0;
  TRY(reader.read(kHeaderType, [&](const JsonObject& line) {
    summary.header = parse_header(line);
    modules = line.number("modules");
    revocations = line.number("revocations");
    return check_compatible(line);
  }));
  for (uint64_t i = 0; i < modules && (visit || revocations != 0); ++i) {
    TRY(reader.read_text(kModuleType, [&](std::string_view line) -> Status {
      return visit ? visit(TRY(digest_of_module(line, reader.document())), line) : Ok{};
    }));
  }
  while (summary.revocations.size() < revocations) {
    TRY(reader.read(kRevocationType, [&](const JsonObject& line) -> Status {
      if (!summary.revocations.insert(parse_revocation(line)).second) return fail("it is a repeat");
      return Ok{};
    }));
  }
  return summary;
}

}  // namespace

Result<BaselineBytes> BaselineBytes::read(const std::string& path) {
  return of(TRY(read_file(path, kMaxFileSize)));
}

BaselineBytes BaselineBytes::of(std::string bytes) {
  BaselineBytes hashed{std::make_shared<const std::string>(std::move(bytes))};
  const Bytes all = *hashed.all;
  Sha256 hash;
  hashed.digest_before_seal = hash.add(all.substr(0, all.size() - end_of(all).size())).digest();
  hashed.digest = hash.add(end_of(all)).digest();
  return hashed;
}

Result<BaselineSummary> BaselineSummary::parse(const BaselineBytes& bytes) {
  if (!TRY(is_sealed(bytes))) TRY(BaselineFile::parse(bytes, {}, {}));
  return read_trust(*bytes.all, {});
}

Result<std::vector<Digest>> module_digests_in(const BaselineBytes& bytes) {
  std::vector<Digest> digests;
  TRY(read_trust(*bytes.all, [&](const Digest& digest, std::string_view) -> Status {
    digests.push_back(digest);
    return Ok{};
  }));
  return digests;
}

Result<BaselineFile> BaselineFile::open(const std::string& path) {
  return parse(TRY(BaselineBytes::read(path)), path, {}).about(path);
}

Result<BaselineFile> BaselineFile::parse(std::string bytes, std::string path) {
  return parse(BaselineBytes::of(std::move(bytes)), std::move(path), {});
}

Result<BaselineFile> BaselineFile::parse(const BaselineBytes& bytes, std::string path,
                                         Savings savings) {
  const bool sealed = TRY(is_sealed(bytes));
  BaselineFile file;
  file.path_ = std::move(path);
  file.read_bytes_ = [bytes] { return bytes; };
  file.size_ = bytes.all->size();
  file.digest_ = bytes.digest;
  std::vector<const ModuleTable*> others;
  others.reserve(savings.others.size());
  for (const SharedBaseline& other : savings.others) others.push_back(&other->modules());
  ModuleTable::Builder builder(*file.modules_, others);
  file.summary_ = TRY(read_trust(*bytes.all, [&](const Digest& digest, std::string_view line) {
    return builder.add(digest, line);
  }));
  // One that was repacked by hand, or cut short, has to be read through.
  if (!sealed) TRY(file.read_whole());
  if (savings.read_again) file.read_bytes_ = std::move(savings.read_again);
  return file;
}

const ModuleRecord* BaselineFile::find(const Digest& digest) const {
  const auto index = modules_->index_of(digest);
  if (!index) return nullptr;
  const auto record = modules_->record_at(*index);
  return record ? *record : nullptr;
}

void BaselineFile::for_each_module(
    const std::function<void(const Digest&, const ModuleRecord&)>& visit) const {
  for (size_t index = 0; index < modules_->size(); ++index) {
    if (const auto record = modules_->record_at(index)) visit(modules_->digest_at(index), **record);
  }
}

Status BaselineFile::for_each_kernels_line(
    const std::function<Status(size_t, std::string_view)>& visit) const {
  const BaselineBytes bytes = TRY(read_bytes());
  RecordReader reader(*bytes.all);
  TRY(reader.skip(1 + modules_->size() + revocations().size()));
  for (size_t index = 0; index < modules_->size(); ++index) {
    TRY(visit(index, TRY(reader.next(kKernelsType))));
  }
  return reader.expect_end();
}

Result<ModuleRecord> BaselineFile::whole_record(size_t index, std::string_view kernels_line,
                                                JsonDocument& document) const {
  ModuleRecord record = TRY(modules_->parse_at(index));
  const auto take_detail = [&](const JsonObject& line) -> Status {
    record.detail = parse_kernels(line);
    if (parse_digest_field(line, "digest") != modules_->digest_at(index)) line.reject("digest");
    if (record.detail.images.size() != record.images.size()) line.reject("images");
    return Ok{};
  };
  TRY(on_line(2 + modules_->size() + revocations().size() + index,
              parse_record(document, kernels_line, kKernelsType, take_detail)));
  return record;
}

Result<std::map<Digest, ModuleDetail>> BaselineFile::details_of(
    const std::set<Digest>& digests) const {
  std::map<Digest, ModuleDetail> details;
  const BaselineBytes bytes = TRY(read_bytes());
  RecordReader reader(*bytes.all);
  for (const Digest& digest : digests) {
    const auto index = modules_->index_of(digest);
    if (!index) continue;
    TRY(reader.skip(1 + modules_->size() + revocations().size() + *index));
    const std::string_view line = TRY(reader.next(kKernelsType));
    details[digest] = TRY(whole_record(*index, line, reader.document())).detail;
  }
  return details;
}

Result<Baseline> BaselineFile::read_whole() const {
  Baseline whole{header(), {}, revocations()};
  JsonDocument document;
  TRY(for_each_kernels_line([&](size_t index, std::string_view line) -> Status {
    whole.modules.emplace_hint(whole.modules.end(), modules_->digest_at(index),
                               TRY(whole_record(index, line, document)));
    return Ok{};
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
