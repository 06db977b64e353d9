#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/output.h"
#include "cli/table.h"
#include "inventory/inventory_output.h"

namespace cuwarden {
namespace {

// These give how many owners they showed.
Result<size_t> show_owners(InventoryReader& inventory, Time since, bool json) {
  const std::vector<std::string> shared = TRY(inventory.shared_baselines());
  std::vector<std::string> parts;
  for (const OwnerEntry& entry : TRY(inventory.owners(since)))
    parts.push_back((json ? summary_json : summary_text)(entry, baseline_command(entry, shared)));
  TRY(print(join(parts, json ? "" : "\n")));
  return parts.size();
}

Result<size_t> show_module(InventoryReader& inventory, const std::string& typed, Time since,
                           bool json) {
  const std::string scheme = std::string(kSha256Scheme) + ":";
  const std::string start = TRY(parse_digest_option(typed)).substr(scheme.size());
  const std::vector<std::string> digests = TRY(inventory.digests_from(start));
  if (digests.size() > 1) {
    return fail("--digest: both {0}{1} and {0}{2} start so; give more digits", scheme, digests[0],
                digests[1]);
  }
  if (digests.empty()) {
    tell(
        "note: --digest takes a module's digest, as in events; that of one of its images matches "
        "nothing");
    return size_t{0};
  }
  const std::vector<OwnerEntry> entries = TRY(inventory.owners_of(digests.front(), since));
  if (json) {
    for (const OwnerEntry& entry : entries)
      TRY(print(module_json(entry, scheme + digests.front())));
  } else if (!entries.empty()) {
    TRY(print(table_text(module_rows(entries))));
  }
  return entries.size();
}

}  // namespace

Result<int> inventory(const InventoryOptions& options) {
  const Time since = options.since ? TRY(parse_since(*options.since)) : Time::min();
  const std::string folder = options.state ? *options.state : TRY(default_state_folder());
  InventoryReader reader = TRY(InventoryReader::open(folder));
  const size_t count =
      TRY(options.digest ? show_module(reader, *options.digest, since, options.json)
                         : show_owners(reader, since, options.json));
  for (const std::string& loss : TRY(reader.losses())) tell("warning: " + loss);
  tell(fmt::format("{} in {}{}{}", counted(count, "owner"), folder,
                   options.digest ? " with module " + *options.digest : "",
                   options.since ? " since " + *options.since : ""));
  return kExitClean;
}

}  // namespace cuwarden
