#include "fleet/overview.h"

#include <numeric>

#include "base/text.h"
#include "fleet/job_days.h"
#include "fleet/nodes.h"
#include "fleet/schema.h"

namespace cuwarden {
namespace {

constexpr int kDays = 30;
constexpr int kRecentDays = 7;
constexpr size_t kMaxOwners = 10;
constexpr size_t kMaxListedNodes = 50;

constexpr std::array<std::string_view, 3> kCoverageWords = {
    "checked against a baseline", "examined, but without a baseline", "not fully checked"};

struct Day {
  std::string date;
  std::array<uint64_t, kCoverageNames.size()> jobs{};

  uint64_t total() const { return std::accumulate(jobs.begin(), jobs.end(), uint64_t{0}); }
};

struct Candidate {
  std::string name;
  uint64_t jobs = 0;
  uint64_t nodes = 0;
};

// Rounded down, so that 100% means all.
std::string percent(uint64_t part, uint64_t whole) {
  return fmt::format("{}%", whole == 0 ? 0 : part * 100 / whole);
}

// A piece of a bar. However small, it stays visible.
Html piece(std::string_view style, uint64_t size) {
  if (size == 0) return {};
  return Html::element(
      "span", {{"class", std::string(style)}, {"style", fmt::format("flex-grow: {}", size)}}, {});
}

Html legend_entry(std::string_view style, const std::string& words) {
  return tag("span", tag("i", style, {}) + words);
}

// A job that spans nodes is one job, and is as well checked as on its worst node.
Result<std::vector<Day>> read_days(Postgres& postgres) {
  std::vector<Day> days;
  TRY(postgres.for_each(
      R"(WITH today AS (SELECT (now() AT TIME ZONE 'UTC')::date AS today), jobs AS (
           SELECT day, max(coverage) AS coverage FROM cuwarden.job_days
           WHERE day > (SELECT today - $1::int FROM today) GROUP BY day, owner_key)
         SELECT to_char(today - age, 'YYYY-MM-DD'), count(*) FILTER (WHERE coverage = 'checked'),
           count(*) FILTER (WHERE coverage = 'undeclared'), count(*) FILTER (WHERE coverage = 'unchecked')
         FROM today CROSS JOIN generate_series(0, $1::int - 1) AS age LEFT JOIN jobs ON day = today - age
         GROUP BY 1 ORDER BY 1)",
      {kDays}, [&](PgRow row) {
        days.push_back({row.text(), {row.number(), row.number(), row.number()}});
      }));
  return days;
}

// One baseline serves all the jobs of a container image, and often all those of a Slurm user.
Result<std::vector<Candidate>> read_candidates(Postgres& postgres) {
  std::vector<Candidate> all;
  TRY(postgres.for_each(
      R"(SELECT CASE WHEN image <> '' THEN 'container image ' || image
             WHEN job LIKE 'slurm/%' AND "user" <> '' THEN 'Slurm jobs of ' || "user" ELSE name END,
           count(DISTINCT (day, key)), count(DISTINCT d.node)
         FROM cuwarden.job_days d JOIN cuwarden.owners o ON o.node = d.node AND key = owner_key
         WHERE coverage = 'undeclared' AND day > (now() AT TIME ZONE 'UTC')::date - $1::int
         GROUP BY 1 ORDER BY 2 DESC, 3 DESC, 1 LIMIT $2)",
      {kRecentDays, kMaxOwners}, [&](PgRow row) {
        all.push_back({row.text(), row.number(), row.number()});
      }));
  return all;
}

Day sum_of_recent(const std::vector<Day>& days) {
  Day sum;
  for (size_t i = days.size() - kRecentDays; i < days.size(); ++i) {
    for (size_t kind = 0; kind < sum.jobs.size(); ++kind)
      sum.jobs.at(kind) += days[i].jobs.at(kind);
  }
  return sum;
}

Html coverage(const std::vector<Day>& days, uint64_t absent_nodes) {
  Html columns;
  for (const Day& day : days) {
    Html pieces;
    for (size_t kind = 0; kind < day.jobs.size(); ++kind)
      pieces += piece(kCoverageNames.at(kind), day.jobs.at(kind));
    const std::string title = day.total() == 0
                                  ? day.date + ": no job was seen"
                                  : fmt::format("{}: {} of {} checked", day.date, day.jobs[0],
                                                counted(day.total(), "job"));
    columns += Html::element("div", {{"title", title}}, pieces);
  }
  const Day recent = sum_of_recent(days);
  Html legend;
  for (size_t kind = 0; kind < kCoverageWords.size(); ++kind)
    legend += legend_entry(kCoverageNames.at(kind), std::string(kCoverageWords.at(kind)));
  const std::string headline =
      recent.total() == 0 ? fmt::format("No GPU job was seen in the last {} days", kRecentDays)
                          : fmt::format("{} of GPU jobs were checked in the last {} days",
                                        percent(recent.jobs[0], recent.total()), kRecentDays);
  const Html axis =
      tag("div", "axis faint", tag("span", days.front().date) + tag("span", days.back().date));
  const Html scale =
      tag("div", "scale faint", tag("span", "100%") + tag("span", "50%") + tag("span", "0"));
  const std::string caveat = absent_nodes == 0
                                 ? ""
                                 : fmt::format(" Jobs may be missing for {}, silent or blind.",
                                               counted(absent_nodes, "node"));
  return tag("h2", headline) +
         tag("figure", "card",
             tag("div", "chart", scale + tag("div", "columns", columns) + tag("div", {}) + axis) +
                 tag("figcaption", legend)) +
         tag("p", "faint",
             fmt::format(
                 "In those days {} were checked, {} had no baseline, and {} had loads that were "
                 "missed. A job counts once for each day on which it loaded GPU code.{}",
                 recent.jobs[0], recent.jobs[1], recent.jobs[2], caveat));
}

Html table(std::initializer_list<const char*> names, const Html& rows) {
  Html head;
  for (const char* name : names) head += tag("th", name);
  return tag("div", "card scrolls", tag("table", tag("tr", head) + rows));
}

Html nodes_section(const std::vector<FleetNode>& nodes) {
  std::array<uint64_t, kNodeConditionNames.size()> counts{};
  Html rows;
  size_t troubled = 0;
  for (const FleetNode& node : nodes) {
    ++counts.at(static_cast<size_t>(node.condition));
    if (!node.needs_attention() || ++troubled > kMaxListedNodes) continue;
    rows += tag("tr", tag("td", node.name) + tag("td", name_of(node.condition)) +
                          tag("td", "wraps", join(node.problems, "; ")));
  }
  const uint64_t well = counts.at(static_cast<size_t>(NodeCondition::kWell));
  if (well + troubled == 0) return tag("h2", "No agent reports to this fleet");
  Html bar;
  Html legend;
  for (const auto& [condition, style, words] :
       {std::tuple(NodeCondition::kWell, "checked", "watched and up to date"),
        {NodeCondition::kBehind, "undeclared", "behind on a baseline"},
        {NodeCondition::kBlind, "unchecked", "blind"},
        {NodeCondition::kSilent, "gone", "silent"}}) {
    const uint64_t count = counts.at(static_cast<size_t>(condition));
    bar += piece(style, count);
    legend += legend_entry(style, fmt::format("{} {}", count, words));
  }
  Html html = tag("h2", fmt::format("{} of {} {} well", well, counted(well + troubled, "node"),
                                    well == 1 ? "is" : "are")) +
              tag("figure", "card", tag("div", "bar", bar) + tag("figcaption", legend));
  if (troubled == 0) return html;
  const std::string summary =
      troubled > kMaxListedNodes
          ? fmt::format("The first {} of the other {}", kMaxListedNodes, troubled)
          : "The others";
  return html + tag("details", tag("summary", summary) + table({"Node", "Condition", "Why"}, rows));
}

Html candidates_section(const std::vector<Candidate>& candidates, uint64_t all_jobs) {
  if (candidates.empty()) return {};
  Html rows;
  for (const Candidate& candidate : candidates) {
    const Html bar = piece("undeclared", candidate.jobs) +
                     piece("rest", candidates.front().jobs - candidate.jobs);
    rows += tag("tr",
                tag("td", "wraps", candidate.name) + tag("td", "gauge", tag("div", "bar", bar)) +
                    tag("td", std::to_string(candidate.jobs)) +
                    tag("td", candidate.jobs * 100 < all_jobs ? "under 1%"
                                                              : percent(candidate.jobs, all_jobs)) +
                    tag("td", std::to_string(candidate.nodes)));
  }
  return tag("h2", "Whom to give a baseline next") +
         table({"Owner", "", "Jobs without one", "Of all jobs", "Nodes"}, rows) +
         tag("p", "faint",
             fmt::format("In the last {} days. \"cuwarden fleet inventory --owner NAME\" gives the "
                         "command that makes the baseline.",
                         kRecentDays));
}

}  // namespace

Result<Html> fleet_overview(const std::string& database) {
  Postgres postgres = TRY(open_fleet_to_read(database));
  const std::vector<Day> days = TRY(read_days(postgres));
  const std::vector<FleetNode> nodes = TRY(read_nodes(postgres));
  const auto absent = std::ranges::count_if(
      nodes, [](const FleetNode& node) { return node.condition <= NodeCondition::kBlind; });
  return coverage(days, absent) + nodes_section(nodes) +
         candidates_section(TRY(read_candidates(postgres)), sum_of_recent(days).total());
}

}  // namespace cuwarden
