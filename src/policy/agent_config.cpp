#include "policy/agent_config.h"

#include <array>
#include <bit>
#include <span>

#include "base/text.h"
#include "base/yaml_reader.h"
#include "baseline/baseline.h"
#include "output/status_server.h"

namespace cuwarden {
namespace {

constexpr std::array<std::string_view, 2> kEventFormatNames = {"cuwarden", "ocsf"};

Status check_workload_glob(std::string_view glob) {
  if (is_pattern(glob)) return Ok{};
  return check_workload_name(glob);
}

Status check_cgroup_glob(std::string_view glob) {
  if (glob.starts_with('/') && !glob.starts_with("/sys/fs/cgroup")) return Ok{};
  return fail("write a rule's cgroup as /proc/PID/cgroup does, such as /system.slice/*");
}

Status check_unit_glob(std::string_view glob) {
  if (glob.ends_with(".slice")) return fail("match a slice by its path, with \"cgroup\"");
  if (glob.find_first_of(".*") != std::string_view::npos) return Ok{};
  return fail("write the unit's full name, such as {}.service", glob);
}

// Slurm's own lists are written with commas.
Status check_slurm_glob(std::string_view glob) {
  if (glob.find(',') == std::string_view::npos) return Ok{};
  return fail("write several names as a list, as in [{}]", glob);
}

Status check_server(std::string_view url) {
  if (url.starts_with("https://")) return Ok{};
  return fail("the server's address must start with https://");
}

// `names` are in the order of the enumeration.
template <class Enum>
void read_choice(YamlMap& map, std::string_view key, std::span<const std::string_view> names,
                 Enum& choice) {
  std::string name;
  map.text(key, name);
  if (name.empty()) return;
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) {
    choice = static_cast<Enum>(found - names.begin());
  } else {
    map.reject(key,
               fmt::format("takes {} or {}, not \"{}\"", join(names.first(names.size() - 1), ", "),
                           names.back(), printable(name)));
  }
}

// Gives whether the map has the key.
bool read_condition(YamlMap& map, std::string_view key, Globs& globs,
                    const YamlMap::Check& check = {}) {
  map.texts(key, globs, check);
  if (map.has(key) && globs.empty()) map.reject(key, "is empty; give a pattern, or remove it");
  return map.has(key);
}

Rule read_rule(YamlMap& map) {
  Rule rule;
  const std::array conditions = {
      read_condition(map, "image", rule.images),
      read_condition(map, "unit", rule.units, check_unit_glob),
      read_condition(map, "cgroup", rule.cgroups, check_cgroup_glob),
      read_condition(map, "user", rule.users),
      read_condition(map, "namespace", rule.namespaces),
      read_condition(map, "account", rule.accounts, check_slurm_glob),
      read_condition(map, "partition", rule.partitions, check_slurm_glob)};
  map.text("workload", rule.workload, check_workload_name);
  map.flag("enforce", rule.enforce);
  map.flag("kill_undeclared", rule.kill_undeclared);
  map.flag("kill_mining", rule.kill_mining);
  map.texts("shared", rule.shared, check_workload_name);
  map.flag("node_software", rule.is_node_software);
  if (std::ranges::count(conditions, true) == 0) {
    map.reject(
        "a rule needs an image, unit, cgroup, user, namespace, account or partition to match");
  }
  const bool has_policy =
      !rule.workload.empty() || rule.enforce || rule.kill_undeclared || rule.kill_mining;
  if (!has_policy && rule.shared.empty() && !rule.is_node_software) {
    map.reject(
        "a rule needs to set workload, shared, enforce, kill_undeclared, kill_mining or "
        "node_software");
  }
  if (rule.is_node_software == true && has_policy)
    map.reject("node_software", "has no workload and is never killed; remove the other settings");
  if (rule.is_node_software == true && rule.units.empty() && rule.cgroups.empty() &&
      rule.namespaces.empty()) {
    map.reject("node_software", "needs a unit, cgroup or namespace that no tenant can use");
  }
  return rule;
}

AllowedClaims read_claims(YamlMap& map) {
  AllowedClaims claims;
  map.texts("namespaces", claims.namespaces);
  map.texts("workloads", claims.workloads, check_workload_glob);
  if (claims.namespaces.empty() || claims.workloads.empty()) {
    map.reject("an item of claims needs both namespaces and workloads");
  }
  return claims;
}

void read_kubernetes(YamlMap& map, KubernetesSettings& settings) {
  map.text("server", settings.access.server, check_server);
  map.path("token_file", settings.access.token_file);
  map.path("ca_file", settings.access.ca_file);
  map.text("node_name", settings.node_name);
  map.flag("events", settings.posts_events);
  map.duration("pod_wait", settings.pod_wait);
  if (settings.pod_wait > std::chrono::minutes(1)) map.reject("pod_wait", "can be at most 60s");
  std::vector<AllowedClaims> claims;
  map.maps("claims", [&](YamlMap& item) { claims.push_back(read_claims(item)); });
  if (map.has("claims")) settings.claims = std::move(claims);
  map.texts("sandboxes", settings.sandboxes);
}

AllowedSlurmClaims read_slurm_claims(YamlMap& map) {
  AllowedSlurmClaims claims;
  read_condition(map, "accounts", claims.accounts, check_slurm_glob);
  read_condition(map, "partitions", claims.partitions, check_slurm_glob);
  read_condition(map, "users", claims.users, check_slurm_glob);
  if (!read_condition(map, "workloads", claims.workloads, check_workload_glob))
    map.reject("an item of claims needs workloads");
  return claims;
}

void read_slurm(YamlMap& map, SlurmSettings& settings) {
  settings.needs_prolog = true;
  map.path("records", settings.records);
  std::vector<AllowedSlurmClaims> claims;
  map.maps("claims", [&](YamlMap& item) { claims.push_back(read_slurm_claims(item)); });
  if (map.has("claims")) settings.claims = std::move(claims);
}

void read_workloads(YamlMap& map, WorkloadSettings& settings) {
  map.text("default_workload", settings.default_workload, check_workload_name);
  if (map.has_list("enforce") || map.has_word("enforce")) {
    map.texts("enforce", settings.enforced, check_workload_glob);
    // "ture" would turn enforcement off.
    const auto is_jumbled = [&](std::string_view word) {
      return std::ranges::is_permutation(settings.enforced.front(), word);
    };
    if (map.has_word("enforce") && (is_jumbled("true") || is_jumbled("false")))
      map.reject("enforce", "takes true or false; put a workload of such a name in [ ]");
  } else {
    map.flag("enforce", settings.enforce_all);
  }
  map.flag("kill_undeclared", settings.kill_undeclared);
  map.flag("kill_mining", settings.kill_mining);
  map.texts("shared", settings.shared, check_workload_name);
  map.maps("rules", [&](YamlMap& item) { settings.rules.push_back(read_rule(item)); });
  map.texts("node_services", settings.node_services, check_unit_glob);
  map.paths("runtime_roots", settings.runtime_roots);
  map.map("kubernetes", [&](YamlMap& in) { read_kubernetes(in, settings.kubernetes.emplace()); });
  map.map("slurm", [&](YamlMap& in) { read_slurm(in, settings.slurm); });
  for (const Rule& rule : settings.rules)
    settings.slurm.needs_prolog |= !rule.accounts.empty() || !rule.partitions.empty();
}

void read_alerts(YamlMap& map, StoreLimits& limits) {
  map.duration("keep", limits.retention);
  if (limits.retention < std::chrono::hours(1)) map.reject("keep", "must be at least 1h");
  map.number("max", limits.max_alerts);
  if (limits.max_alerts == 0) map.reject("max", "must be at least 1");
  map.size("evidence_quota", limits.evidence_bytes);
}

bool is_ring_size(uint64_t bytes) {
  return std::has_single_bit(bytes) && bytes >= (1UL << 20) && bytes <= (2UL << 30);
}

}  // namespace

Result<AgentConfig> read_agent_config(const std::string& path) {
  AgentConfig config{.file = path};
  TRY(read_yaml(path, [&](YamlMap& map) {
    map.path("baselines", config.baselines);
    map.paths("trust", config.trust);
    map.flag("allow_unsigned", config.allow_unsigned);
    map.path("events", config.events);
    read_choice(map, "events_format", kEventFormatNames, config.events_format);
    read_choice(map, "events_level", kEventLevelNames, config.events_level);
    map.path("state", config.state);
    map.text("state_group", config.state_group);
    map.path("cgroup", config.cgroup);
    map.paths("drivers", config.drivers);
    map.size("ring_buffer", config.ring_buffer);
    if (!is_ring_size(config.ring_buffer)) {
      map.reject("ring_buffer", "must be a power of two from 1MiB to 2GiB, such as 512MiB");
    }
    map.text("listen", config.listen, check_listen_address);
    map.map("alerts", [&](YamlMap& in) { read_alerts(in, config.alerts); });
    map.text("rollout", config.rollout);
    read_workloads(map, config.workloads);
  }));
  return config;
}

Status check_trust_settings(const AgentConfig& config) {
  if (config.baselines.empty()) {
    if (config.trust.empty() && !config.allow_unsigned && config.workloads.all_shared().empty())
      return Ok{};
    return fail("name the folder of baselines, with --baselines DIR");
  }
  if (config.allow_unsigned && !config.trust.empty()) {
    return fail("--trust and --allow-unsigned rule each other out");
  }
  if (config.allow_unsigned || !config.trust.empty()) return Ok{};
  return fail("say whose baselines count, with --trust KEY.pem, or else pass --allow-unsigned");
}

}  // namespace cuwarden
