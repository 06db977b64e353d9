#include <set>

#include "alerts/state_folder.h"
#include "base/tell.h"
#include "base/text.h"
#include "cli/alert_options.h"
#include "cli/fleet_commands.h"
#include "cli/output.h"
#include "cli/table.h"
#include "inventory/inventory_output.h"
#include "inventory/inventory_reader.h"

namespace cuwarden {
namespace {

Result<std::unique_ptr<InventorySource>> open_source(const Location& location) {
  if (location.is_fleet) return fleet_commands()->open_inventory(location.database);
  InventoryReader reader =
      TRY(InventoryReader::open(location.state ? *location.state : TRY(default_state_folder())));
  return std::unique_ptr<InventorySource>(std::make_unique<InventoryReader>(std::move(reader)));
}

// These give how many owners they showed.
Result<size_t> show_owners(InventorySource& inventory, const InventorySource::Filter& filter,
                           bool json) {
  const std::vector<std::string> shared = TRY(inventory.shared_baselines());
  std::vector<std::string> parts;
  for (const OwnerEntry& entry : TRY(inventory.owners(filter)))
    parts.push_back((json ? summary_json : summary_text)(entry, baseline_command(entry, shared)));
  TRY(print(join(parts, json ? "" : "\n")));
  return parts.size();
}

Result<size_t> show_module(InventorySource& inventory, const std::string& typed,
                           const InventorySource::Filter& filter, bool json) {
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
  const std::vector<OwnerEntry> entries = TRY(inventory.owners_of(digests.front(), filter));
  if (json) {
    for (const OwnerEntry& entry : entries)
      TRY(print(module_json(entry, scheme + digests.front())));
  } else if (!entries.empty()) {
    TRY(print(table_text(module_rows(entries))));
  }
  // In a fleet, an owner has an entry for each of its nodes.
  std::set<std::string> owners;
  for (const OwnerEntry& entry : entries) owners.insert(entry.owner.text());
  return owners.size();
}

}  // namespace

Result<int> inventory(const InventoryOptions& options) {
  const InventorySource::Filter filter{
      options.since ? TRY(parse_since(*options.since)) : Time::min(), options.owner};
  const auto source = TRY(open_source(options.location));
  const size_t count =
      TRY(options.digest ? show_module(*source, *options.digest, filter, options.json)
                         : show_owners(*source, filter, options.json));
  for (const std::string& loss : TRY(source->losses())) tell("warning: " + loss);
  tell(fmt::format("{} in {}{}{}{}", counted(count, "owner"), source->place(),
                   options.owner.empty() ? "" : " whose name has " + options.owner,
                   options.digest ? " with module " + *options.digest : "",
                   options.since ? " since " + *options.since : ""));
  return kExitClean;
}

}  // namespace cuwarden
