#pragma once

#include "alerts/alert.h"

namespace cuwarden {

// Takes the columns that a node's store and a fleet's database both have, in this order.
template <class AnyRow>
Alert alert_of(AnyRow& row) {
  Alert alert{.id = row.number(),
              .workload = row.text(),
              .kind = row.text(),
              .has_mining_traits = row.number() != 0,
              .reason = row.text(),
              .path = row.text(),
              .first_seen = row.time(),
              .last_seen = row.time(),
              .count = row.number(),
              .denied = row.number(),
              .killed = row.number(),
              .unlisted = row.number(),
              .module_count = row.number(),
              .process_count = row.number(),
              .owner = row.text(),
              .is_low = row.number() != 0,
              .fingerprint = row.text()};
  Acknowledgement acknowledged{row.time(), row.text(), row.text()};
  if (acknowledged.time != Time()) alert.acknowledged = std::move(acknowledged);
  return alert;
}

}  // namespace cuwarden
