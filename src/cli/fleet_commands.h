#pragma once

// What needs PostgreSQL. Only cuwarden-fleet has it, and cuwarden starts that program.

#include <memory>

#include "alerts/alert_source.h"
#include "explain/html.h"
#include "inventory/inventory_source.h"

namespace cuwarden {

struct FleetInitOptions {
  std::string database;
  // Without these, what the fleet has stays.
  std::optional<int> keep_days;
  std::optional<uint64_t> evidence_quota;
};

struct FleetSendOptions {
  std::string database;
  std::optional<std::string> state;
  std::optional<std::string> node;
  bool once = false;
  bool no_evidence = false;
  bool command_lines = false;
};

struct FleetNodesOptions {
  std::string database;
  std::vector<std::string> baselines;
  std::string silent_after;
  bool all = false;
  bool json = false;
};

struct FleetRetireOptions {
  std::string database;
  std::vector<std::string> nodes;
};

struct FleetPruneOptions {
  std::string database;
};

struct FleetCommands {
  Result<int> (*init)(const FleetInitOptions&);
  Result<int> (*send)(const FleetSendOptions&);
  Result<int> (*nodes)(const FleetNodesOptions&);
  Result<int> (*retire)(const FleetRetireOptions&);
  Result<int> (*prune)(const FleetPruneOptions&);
  // The node's commands work on these.
  Result<std::unique_ptr<AlertSource>> (*open_alerts)(const std::string& database);
  Result<std::unique_ptr<InventorySource>> (*open_inventory)(const std::string& database);
  Result<Html> (*overview)(const std::string& database);
};

// Null in cuwarden.
const FleetCommands* fleet_commands();

// Replaces this program with cuwarden-fleet, and returns only if it cannot.
Error start_fleet_program(std::vector<std::string> arguments);

}  // namespace cuwarden
