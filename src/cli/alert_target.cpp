#include "cli/alert_target.h"

#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "explain/known_baselines.h"
#include "gpucode/module_reader.h"

namespace cuwarden {
namespace {

constexpr size_t kMaxToldModules = 10;

Result<std::vector<SeenModule>> choose(std::vector<SeenModule> modules, const Alert& alert,
                                       std::optional<std::string_view> digits) {
  std::erase_if(modules, [](const SeenModule& seen) { return !seen.module.digest; });
  if (modules.empty()) return fail("alert {} has no module with a digest", alert.id);
  if (!digits) return modules;
  const auto prefix = parse_digest_prefix(*digits);
  std::erase_if(modules, [&](const SeenModule& seen) {
    return !prefix || !digest_text(seen.module.digest.value_or(Digest{})).starts_with(*prefix);
  });
  if (modules.size() == 1) return modules;
  return fail("\"{}\" is not 4 or more digits of exactly one module of alert {}", *digits,
              alert.id);
}

Error must_name_modules(const Alert& alert, const Addressing& addressing, std::string_view why) {
  return fail(
      "alert {0} {1}; review its modules with `{2} explain {0} --all`, and name each as "
      "{3}{0}:DIGEST",
      alert.id, why, addressing.program(), addressing.target());
}

Status check_approvable(const Alert& alert, const Addressing& addressing, bool names_module,
                        const Baseline& baseline) {
  if (alert.kind == name_of(VerdictKind::kUnreadable))
    return fail("alert {} is about unreadable code, which no approval can clear", alert.id);
  if (alert.has_mining_traits && !names_module)
    return must_name_modules(alert, addressing, "has mining traits");
  if (!alert.workload.empty() && alert.workload != baseline.header.workload) {
    tell(fmt::format("warning: alert {} is about the workload {}, and this baseline belongs to {}",
                     alert.id, alert.workload, baseline.header.workload));
  }
  return Ok{};
}

// From the evidence, or else from its file. The digest shows that it is the same module.
std::optional<ModuleRecord> record_for(const ModuleFacts& module, const Digest& digest,
                                       AlertSource& store, ModuleFiles& files) {
  auto bytes = store.evidence(digest);
  if (!bytes) {
    auto found = files.find(module.path, digest, module.size);
    if (!found || !*found) return std::nullopt;
    bytes = std::move((*found)->bytes);
  }
  ModuleReader reader;
  auto record = searched_record_of(*bytes, reader);
  return record ? std::optional(std::move(*record)) : std::nullopt;
}

// A tampered module keeps most of its original's images. To revoke those would stop every job that
// runs the original. A mere rebuild has no others, and is revoked whole.
void spare_trusted_images(const Digest& digest, ModuleRecord& record, const BaselineSet& trusted) {
  std::vector<ImageIdentity> own;
  std::string path;
  size_t spared = 0;
  for (const ImageIdentity& image : record.images) {
    if (!image.holds_code) continue;
    const ModuleRecord alone{.format = record.format, .images = {image}};
    const Listing listing = trusted.look_up(Digest{}, &alone, now());
    if (listing.kind != Listing::Kind::kTrusted) {
      own.push_back(image);
    } else if (spared++ == 0) {
      path = listing.baseline->path();
    }
  }
  if (spared == 0) return;
  if (own.empty()) {
    return tell(fmt::format("warning: {} trusts the code of {}, so this can stop its jobs too",
                            path, digest_text(digest)));
  }
  tell(fmt::format("{} of {} will not be revoked, as {} trusts the same code",
                   counted(spared, "image"), digest_text(digest), path));
  record.images = std::move(own);
}

}  // namespace

Result<Baseline> modules_of_alert(const std::string& target, const ReviewOptions& options,
                                  const Baseline& baseline, const Source& source) {
  const size_t colon = target.find(':', target.find(':') + 1);
  std::optional<std::string_view> digits;
  if (colon != std::string::npos) digits = std::string_view(target).substr(colon + 1);
  const auto opened = TRY(open_alerts({options.state, is_fleet_target(target), options.database}));
  AlertSource& store = *opened;
  const Alert alert = TRY(store.alert(TRY(parse_alert_number(target.substr(0, colon), store))));
  const std::vector<SeenModule> modules =
      TRY(choose(TRY(store.modules_of(alert.id, kMaxListedModules)), alert, digits));
  if (options.is_approval && !options.undo)
    TRY(check_approvable(alert, store.addressing(), digits.has_value(), baseline));
  const bool revokes = !options.is_approval && !options.undo;
  if (revokes && alert.is_low && !digits)
    return must_name_modules(alert, store.addressing(),
                             "is low, and can hold all that its owner loaded, stock code too");
  const BaselineSet trusted(revokes ? TRY(KnownBaselines::of({}, store, {&alert.id, 1})).in_use()
                                    : std::vector<SharedBaseline>());
  if (alert.unlisted != 0 && !digits) {
    tell(fmt::format("warning: alert {} lists only its first {}", alert.id,
                     counted(alert.module_count, "module")));
  }

  Baseline found;
  ModuleFiles files;
  for (const SeenModule& seen : modules) {
    const Digest digest = seen.module.digest.value_or(Digest{});
    ModuleRecord record = record_for(seen.module, digest, store, files).value_or(ModuleRecord());
    spare_trusted_images(digest, record, trusted);
    Source origin = source;
    origin.path = valid_utf8(seen.module.path);
    record.sources = {std::move(origin)};
    // An alert can have grown since it was looked at.
    if (found.modules.size() < kMaxToldModules) {
      tell(fmt::format("alert {}: {}, from {}", alert.id, digest_text(digest),
                       describe_origin(seen.module)));
    }
    found.add(digest, std::move(record));
  }
  if (modules.size() > kMaxToldModules)
    tell(fmt::format("alert {}: and {} more", alert.id, modules.size() - kMaxToldModules));
  return found;
}

}  // namespace cuwarden
