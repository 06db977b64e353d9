#pragma once

#include "inventory/inventory_source.h"

namespace cuwarden {

// What would make a baseline of the owner's unlisted code. It is empty if there is none.
std::string baseline_command(const OwnerEntry& entry, const std::vector<std::string>& shared);

std::string summary_text(const OwnerEntry& entry, const std::string& command);
std::string summary_json(const OwnerEntry& entry, const std::string& command);

// For the owners of one module.
std::vector<std::vector<std::string>> module_rows(const std::vector<OwnerEntry>& entries);
std::string module_json(const OwnerEntry& entry, std::string_view digest);

}  // namespace cuwarden
