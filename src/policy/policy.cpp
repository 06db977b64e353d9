#include "policy/policy.h"

#include <algorithm>

#include "base/text.h"
#include "baseline/baseline.h"
#include "identity/cgroup_names.h"
#include "identity/container_record.h"

namespace cuwarden {
namespace {

// A pattern covers all below what it names, so that making a sub-cgroup is no way out.
bool matches_cgroup(const Globs& globs, const std::string& cgroup) {
  return std::ranges::any_of(globs, [&](const std::string& glob) {
    const std::string folder = glob.substr(0, glob.find_last_not_of('/') + 1);
    return folder.empty() || matches({folder}, cgroup, FNM_PATHNAME | FNM_LEADING_DIR);
  });
}

// Runtimes spell one container image in several ways, and a rule need not give the tag.
bool matches_image(const Globs& globs, const Container& container) {
  if (container.is_unverified || container.image.empty()) return false;
  std::string_view image = container.image;
  const bool is_on_hub =
      consume(image, "docker.io/") || image.find('/') == std::string_view::npos ||
      (image.find_first_of(".:") > image.find('/') && !image.starts_with("localhost/"));
  if (is_on_hub) consume(image, "library/");
  const std::string name(image.substr(0, image.find_first_of(":@", image.rfind('/') + 1)));
  std::vector<std::string> spellings = {std::string(image), name};
  if (name == image) spellings.push_back(name + ":latest");
  if (!container.image_digest.empty()) spellings.push_back(name + "@" + container.image_digest);
  const std::string hub = name.find('/') == std::string::npos ? "docker.io/library/" : "docker.io/";
  return std::ranges::any_of(spellings, [&](const std::string& spelling) {
    return matches(globs, spelling) || (is_on_hub && matches(globs, hub + spelling));
  });
}

// An empty list allows all.
bool fits(const Globs& globs, const std::string& text) {
  return globs.empty() || matches(globs, text);
}

bool fits_user(const Globs& globs, const Identity& identity) {
  return globs.empty() || std::ranges::any_of(identity.users, [&](const std::string& user) {
           return matches(globs, user);
         });
}

bool applies(const Rule& rule, const Identity& identity) {
  const SlurmJob job = identity.slurm.value_or(SlurmJob());
  return (rule.images.empty() || matches_image(rule.images, identity.container)) &&
         fits(rule.units, std::string(unit_of(identity.cgroup))) &&
         (rule.cgroups.empty() || matches_cgroup(rule.cgroups, identity.cgroup)) &&
         fits_user(rule.users, identity) &&
         fits(rule.namespaces, identity.pod ? identity.pod->name_space : "") &&
         fits(rule.accounts, job.account) && fits(rule.partitions, job.partition);
}

Status check_claim(const WorkloadSettings& settings, const Identity& identity) {
  const std::string& workload = identity.claim;
  TRY(check_workload_name(shorten(workload, 100)).about(kWorkloadLabel));
  if (const auto& pod = identity.pod; pod && settings.kubernetes && settings.kubernetes->claims) {
    const auto allows = [&](const AllowedClaims& claims) {
      return matches(claims.namespaces, pod->name_space) && matches(claims.workloads, workload);
    };
    if (std::ranges::none_of(*settings.kubernetes->claims, allows))
      return fail("namespace {} may not claim workload {}", pod->name_space, workload);
  }
  if (const auto& job = identity.slurm; job && settings.slurm.claims) {
    const auto allows = [&](const AllowedSlurmClaims& claims) {
      return fits(claims.accounts, job->account) && fits(claims.partitions, job->partition) &&
             fits_user(claims.users, identity) && matches(claims.workloads, workload);
    };
    if (std::ranges::none_of(*settings.slurm.claims, allows)) {
      return fail("user {} may not claim workload {} with account {} in partition {}", job->user,
                  workload, job->account.empty() ? "(none)" : job->account, job->partition);
    }
  }
  return Ok{};
}

Result<std::string> tenants_workload(const WorkloadSettings& settings, const Identity& identity) {
  if (!identity.obstacle.empty()) return Error{identity.obstacle};
  if (!identity.claim.empty()) {
    TRY(check_claim(settings, identity));
    return identity.claim;
  }
  if (!settings.default_workload.empty()) return settings.default_workload;
  if (identity.slurm) {
    return fail(
        "no workload is declared: no prolog has found {}=NAME in the job's comment, and no rule "
        "names one",
        kWorkloadLabel);
  }
  if (identity.container.id.empty() && !identity.pod) {
    return fail("no workload is declared: the process is in no container, and no rule names one");
  }
  if (identity.pod && !settings.kubernetes) {
    return fail("the pod's labels are not known: add \"kubernetes\" to the agent's configuration");
  }
  return fail("no workload is declared: the {} has no label {}, and no rule names one",
              identity.pod ? "pod" : "container", kWorkloadLabel);
}

// Each setting comes from the first rule that has it. So a tenant cannot shed what a broad rule
// enforces by choosing a container image that an earlier rule names.
Rule combined_rules(const WorkloadSettings& settings, const Identity& identity) {
  Rule all;
  bool is_named_by_unit = false;
  for (const Rule& rule : settings.rules) {
    if (!applies(rule, identity)) continue;
    const bool is_overruled = rule.is_node_software == true && !all.workload.empty();
    if (!all.is_node_software && !is_overruled) all.is_node_software = rule.is_node_software;
    is_named_by_unit |= !rule.units.empty() && !rule.workload.empty();
    if (all.workload.empty()) all.workload = rule.workload;
    if (!all.enforce) all.enforce = rule.enforce;
    if (!all.kill_undeclared) all.kill_undeclared = rule.kill_undeclared;
    if (!all.kill_mining) all.kill_mining = rule.kill_mining;
    all.shared.insert(all.shared.end(), rule.shared.begin(), rule.shared.end());
  }
  const bool is_node_service =
      matches(settings.node_services, std::string(unit_of(identity.cgroup)));
  if (all.is_node_software.value_or(is_node_service && !is_named_by_unit))
    return {.shared = all.shared, .is_node_software = true};
  return all;
}

}  // namespace

Declaration decide(const WorkloadSettings& settings, const Identity& identity) {
  const Rule rule = combined_rules(settings, identity);
  Declaration declaration{identity.container, identity.pod, rule.workload};
  declaration.slurm = identity.slurm;
  declaration.shared.insert(settings.shared.begin(), settings.shared.end());
  declaration.shared.insert(rule.shared.begin(), rule.shared.end());
  if (rule.is_node_software == true) {
    declaration.is_node_software = true;
    declaration.reason = "a rule says that it is the node's own software";
    return declaration;
  }
  declaration.kill_undeclared = rule.kill_undeclared.value_or(settings.kill_undeclared);
  declaration.kill_mining = rule.kill_mining.value_or(settings.kill_mining);
  const auto is_enforced = [&](const std::string& workload) {
    return rule.enforce.value_or(settings.enforce_all || matches(settings.enforced, workload));
  };
  for (const std::string& workload : declaration.shared) {
    if (is_enforced(workload)) declaration.enforced_shared.insert(workload);
  }
  const Result<std::string> workload =
      rule.workload.empty() ? tenants_workload(settings, identity) : rule.workload;
  if (workload) {
    declaration.workload = *workload;
  } else {
    declaration.reason = workload.error().message;
  }
  // An outage of the API server must not end every job that starts meanwhile.
  if (!workload && identity.is_blameless) {
    declaration.kill_undeclared = declaration.kill_mining = false;
  } else {
    // Such a label names no baseline that the job would not have had without it.
    const bool claims_shared = rule.workload.empty() && declaration.shared.contains(identity.claim);
    declaration.enforce =
        is_enforced(declaration.workload) || (claims_shared && declaration.kill_undeclared);
  }
  return declaration;
}

}  // namespace cuwarden
