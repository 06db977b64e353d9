#include "fleet/fleet_inventory.h"

#include <set>

#include "base/text.h"
#include "fleet/digest_range.h"
#include "fleet/inventory_sender.h"
#include "fleet/nodes.h"
#include "fleet/schema.h"

namespace cuwarden {
namespace {

Owner owner_of(PgRow& row) {
  return {row.text(), row.text(), row.text(), row.text(), row.text()};
}

LoadedGroup group_of(PgRow& row) {
  return {row.text(),
          parse_provenance(row.view()),
          row.text(),
          row.text(),
          parse_module_status(row.view()),
          row.number(),
          row.time(),
          row.time()};
}

class FleetInventory final : public InventorySource {
 public:
  explicit FleetInventory(Postgres postgres) : postgres_(std::move(postgres)) {}

  std::string place() const override { return postgres_.place(); }

  // An owner is one entry, with each module once, however many nodes it has run on. A pid would
  // mean nothing there.
  Result<std::vector<OwnerEntry>> owners(const Filter& filter) override {
    constexpr std::string_view kChosen = R"(
      WITH chosen AS (
        SELECT o.*, CASE WHEN pids IS NULL THEN $1 ELSE 'epoch' END AS since
        FROM cuwarden.owners o LEFT JOIN cuwarden.running r ON r.node = o.node AND owner_key = key
        WHERE strpos(name, $2) > 0 AND (last_seen >= $1 OR pids IS NOT NULL)))";
    std::vector<OwnerEntry> entries;
    std::map<std::string, size_t> places;
    TRY(postgres_.for_each(
        fmt::format(
            R"({} SELECT c.name, min(image), min(container), min(pod), min(job), min("user"),
             (array_agg(workload ORDER BY c.last_seen DESC))[1], max(forgotten), max(slurm),
             count(DISTINCT n.name), (array_agg(DISTINCT n.name COLLATE "C"))[1:16]
           FROM chosen c JOIN cuwarden.nodes n ON n.id = node GROUP BY 1 ORDER BY max(c.last_seen) DESC)",
            kChosen),
        {filter.since, filter.owner}, [&](PgRow row) {
          places[row.text()] = entries.size();
          entries.push_back({.owner = owner_of(row),
                             .workload = row.text(),
                             .forgotten = row.number(),
                             .slurm_steps = decode_steps(row.view()),
                             .host_count = row.number(),
                             .hosts = row.texts()});
        }));
    // Of the statuses that nodes give a module, the most worrying one counts.
    TRY(postgres_.for_each(fmt::format(R"({}, each_once AS (
             SELECT key, min(ARRAY[owner, source]) AS source, min(l.first_seen) AS first, max(l.last_seen) AS last,
               max(coalesce(array_position($3, status), 3)) AS status
             FROM chosen JOIN cuwarden.loads l ON owner = id WHERE l.last_seen >= since GROUP BY key, digest
           ), by_source AS (
             SELECT source[1] AS owner, source[2] AS id, status, count(*), min(first) AS first, max(last) AS last
             FROM each_once GROUP BY source, status)
           SELECT name, path, provenance, package, version, $3[status], sum(count)::bigint, min(first), max(last)
           FROM by_source JOIN cuwarden.sources USING (owner, id) JOIN cuwarden.owners o ON o.id = owner
           GROUP BY 1, 2, 3, 4, 5, 6 ORDER BY 7 DESC, path)",
                                       kChosen),
                           {filter.since, filter.owner, PgValue::array(kModuleStatusNames)},
                           [&](PgRow row) {
                             const auto place = places.find(row.text());
                             if (place != places.end())
                               entries[place->second].groups.push_back(group_of(row));
                           }));
    std::erase_if(entries, [](const OwnerEntry& entry) { return entry.groups.empty(); });
    return entries;
  }

  Result<std::vector<OwnerEntry>> owners_of(const std::string& hex_digest,
                                            const Filter& filter) override {
    std::vector<OwnerEntry> entries;
    TRY(postgres_.for_each_of_many(
        R"(SELECT image, container, pod, job, "user", workload, slurm, n.name, pids,
             path, provenance, package, version, l.status, 1::bigint, l.first_seen, l.last_seen
           FROM cuwarden.loads l JOIN cuwarden.owners o ON o.id = owner
           JOIN cuwarden.nodes n ON n.id = o.node
           LEFT JOIN cuwarden.sources s ON s.owner = l.owner AND s.id = source
           LEFT JOIN cuwarden.running r ON r.node = o.node AND owner_key = key
           WHERE digest = $1 AND strpos(o.name, $3) > 0 AND (l.last_seen >= $2 OR pids IS NOT NULL))",
        {digests_that_start(hex_digest).first, filter.since, filter.owner}, [&](PgRow row) {
          OwnerEntry& entry =
              entries.emplace_back(OwnerEntry{.owner = owner_of(row),
                                              .workload = row.text(),
                                              .slurm_steps = decode_steps(row.view()),
                                              .host_count = 1,
                                              .hosts = {row.text()}});
          for (const uint64_t pid : row.numbers()) entry.running.push_back(static_cast<pid_t>(pid));
          entry.groups = {group_of(row)};
        }));
    std::ranges::sort(entries, [](const OwnerEntry& left, const OwnerEntry& right) {
      return std::tie(right.groups.front().last_seen, left.hosts.front()) <
             std::tie(left.groups.front().last_seen, right.hosts.front());
    });
    return entries;
  }

  Result<std::vector<std::string>> digests_from(const std::string& hex_start) override {
    const auto [first, last] = digests_that_start(hex_start);
    std::vector<std::string> found;
    TRY(
        postgres_.for_each("(SELECT digest FROM cuwarden.loads WHERE digest BETWEEN $1 AND $2 "
                           "ORDER BY 1 LIMIT 1) UNION "
                           "(SELECT digest FROM cuwarden.loads WHERE digest BETWEEN $1 AND $2 "
                           "ORDER BY 1 DESC LIMIT 1)",
                           {first, last}, [&](PgRow row) { found.push_back(to_hex(row.view())); }));
    return found;
  }

  // A node's paths mean nothing here, so these are the names that the guide gives such files.
  Result<std::vector<std::string>> shared_baselines() override {
    std::set<std::string> names;
    for (const FleetNode& node : TRY(read_nodes(postgres_))) {
      if (!node.status || node.condition == NodeCondition::kRetired) continue;
      for (const UsedBaseline& used : node.status->baselines) {
        if (used.is_shared && !used.is_deny_list) names.insert(used.workload + ".baseline");
      }
    }
    return std::vector(names.begin(), names.end());
  }

  Result<std::vector<std::string>> losses() override {
    std::vector<std::string> all = TRY(warnings_about_nodes(postgres_));
    TRY(postgres_.for_each(
        "SELECT name, inventory_losses, count(*) OVER () - 1 FROM cuwarden.nodes "
        "WHERE inventory_losses <> '' ORDER BY name LIMIT 1",
        {}, [&](PgRow row) {
          std::string text = "on " + row.text();
          text += ", " + row.text();
          if (const uint64_t more = row.number(); more != 0)
            text += fmt::format("; there are such losses on {}", counted(more, "more node"));
          all.push_back(std::move(text));
        }));
    return all;
  }

  Result<std::vector<std::string>> loads_elsewhere(const std::string& hex_start) override {
    const auto [first, last] = digests_that_start(hex_start);
    const uint64_t count =
        TRY(postgres_.number("SELECT count(DISTINCT alert) FROM cuwarden.alert_modules JOIN "
                             "cuwarden.node_alerts USING (alert) "
                             "WHERE digest BETWEEN $1 AND $2 AND branch = 0",
                             {first, last}));
    if (count == 0) return std::vector<std::string>();
    return std::vector{
        fmt::format("`run` keeps no inventory, but has reported the module in {}; see `cuwarden "
                    "fleet alerts --all "
                    "--digest {}`",
                    counted(count, "alert"), hex_start)};
  }

 private:
  Postgres postgres_;
};

}  // namespace

Result<std::unique_ptr<InventorySource>> open_fleet_inventory(const std::string& database) {
  return std::unique_ptr<InventorySource>(
      std::make_unique<FleetInventory>(TRY(open_fleet_to_read(database))));
}

}  // namespace cuwarden
