#pragma once

#include "cli/fleet_commands.h"
#include "fleet/postgres.h"

namespace cuwarden {

// The `number` of the error for a schema of another version.
inline constexpr int kOtherSchema = EPROTO;

Result<int> init_fleet(const FleetInitOptions& options);

// Connects, and refuses any schema but this release's.
Result<Postgres> open_fleet(const std::string& database);
Status check_schema(Postgres& postgres);

enum class Role { kNode, kReader, kResponder };
// If the login lacked a right, the error then says which role has it.
Error with_role(Error error, Role role);

// The same, for a command that reads the tables.
Result<Postgres> open_fleet_to_read(const std::string& database);

}  // namespace cuwarden
