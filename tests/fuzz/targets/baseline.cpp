// An input is a baseline's lines, which are packed here so that mutations get past zstd and the
// checksum. One that is packed already is taken as it is.

#include <zstd.h>

#include "baseline/diff.h"
#include "baseline/records.h"
#include "pipeline/read_record.h"
#include "target.h"

namespace cuwarden::fuzz {
namespace {

std::string packed(Bytes lines) {
  static const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                            ZSTD_freeCCtx);
  std::string bytes(ZSTD_compressBound(lines.size()), '\0');
  bytes.resize(
      ZSTD_compressCCtx(context.get(), bytes.data(), bytes.size(), lines.data(), lines.size(), -5));
  return bytes;
}

std::string sealed(std::string bytes) {
  const std::array<uint32_t, 2> frame = {ZSTD_MAGIC_SKIPPABLE_START, sizeof(Digest)};
  const Digest digest = sha256(bytes);
  return std::move(bytes.append(bytes_of(frame)).append(bytes_of(digest)));
}

Verdict verdict_on(const Judge& judge, const Digest& digest, const ModuleRecord& record) {
  const auto contents = [&](Traits) { return share(record); };
  return judge.judge({digest, {}, Time{}, contents}).value_or(Verdict());
}

// Judges each module as it is, and as a stranger with changed code, which needs explaining.
void judge_modules(const Judge& judge, const Baseline& baseline) {
  for (auto [digest, record] : baseline.modules) {
    verdict_on(judge, digest, record);
    verdict_on(judge, Digest{}, record);
    for (ImageIdentity& image : record.images) {
      image.code = sha256(bytes_of(image.code));
      if (image.code2) image.code2 = sha256(bytes_of(*image.code2));
    }
    const Verdict verdict = verdict_on(judge, sha256(bytes_of(digest)), record);
    check(verdict.kind != VerdictKind::kKnown && verdict.kind != VerdictKind::kEquivalent,
          "changed code is not trusted");
  }
}

void compare_with_part(const Baseline& whole) {
  check(diff_baselines(whole, whole).is_empty(), "a baseline does not differ from itself");
  if (whole.modules.empty()) return;
  Baseline first = whole;
  Baseline last = whole;
  first.modules.erase(std::prev(first.modules.end()));
  last.modules.erase(last.modules.begin());
  diff_baselines(first, last);
  first.absorb(std::move(last));
}

}  // namespace

void run(Bytes input) {
  const bool is_packed = read_at<uint32_t>(input, 0) == ZSTD_MAGICNUMBER;
  auto file = BaselineFile::parse(is_packed ? std::string(input) : sealed(packed(input)));
  if (!file) return;
  const Judge judge({std::make_shared<const BaselineFile>(std::move(*file))});
  // A sealed file is used before anyone has read it through.
  verdict_on(judge, Digest{}, {});
  const auto whole = judge.baselines().files().front()->read_whole();
  if (!whole) return;
  judge_modules(judge, *whole);
  compare_with_part(*whole);
  header_line(*whole);
  for (const auto& [digest, record] : whole->modules) {
    check(digest_of_module_line(module_line(digest, record)) == digest, "a record can be written");
    kernels_line(digest, record.detail);
  }
}

}  // namespace cuwarden::fuzz
