#pragma once

#include <span>

#include "explain/known_baselines.h"
#include "explain/module_files.h"

namespace cuwarden {

inline constexpr size_t kAllModules = SIZE_MAX;

struct ExplainerOptions {
  size_t modules = 3;                  // How many of an analysis are explained in full.
  std::vector<std::string> originals;  // Trusted files that may hold the baseline's modules.
  // Stock code is on every node, and counting those takes long.
  bool finds_rarity_when_low = true;
};

// Works in two steps, so that a report reads through each baseline once and not for every alert.
class Explainer {
 public:
  Explainer(AlertSource& store, KnownBaselines& baselines, ExplainerOptions options)
      : store_(store), baselines_(baselines), options_(std::move(options)) {}

  // These give every module a cause by its digest, and keep those that matter most.
  Result<Analysis> triage(const Alert& alert);
  Result<Analysis> triage(std::vector<Subject> subjects);

  // Reads those modules, and completes their explanations.
  void look_closely(std::span<Analysis> analyses);

 private:
  using Read = std::vector<std::pair<Explanation*, const ModuleRecord*>>;

  static Result<std::string> path_from_here(const Explanation& explanation,
                                            const std::string& path);
  Result<std::string> bytes_of(const Explanation& explanation);
  std::optional<ModuleRecord> read(Explanation& explanation);
  void compare_with_nearest(const BaselineFile& baseline, std::span<Analysis> analyses,
                            const Read& read);
  std::optional<NewPackage> find_new_package(const Analysis& analysis);
  void look_at_files(Explanation& explanation, Nearest& nearest, const ModuleRecord& original);
  void look_at_own_file(const Explanation& explanation, Nearest& nearest, uint64_t original_size);

  AlertSource& store_;
  KnownBaselines& baselines_;
  ExplainerOptions options_;
  ModuleFiles files_;
};

}  // namespace cuwarden
