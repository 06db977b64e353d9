#pragma once

#include "base/json_writer.h"
#include "fleet/postgres.h"

namespace cuwarden {

// One node's connection to the fleet, with the count of its writes. After an error that
// `needs_new_uplink`, all that a sender believes of the database may be wrong.
class Uplink {
 public:
  static Result<Uplink> join(Postgres postgres, std::string key, std::string name);

  const std::string& key() const { return key_; }
  const std::string& name() const { return name_; }
  // Of another agent's node that has the same key. Mostly empty.
  const std::string& other_name() const { return other_name_; }
  Time pruned_before() const { return pruned_before_; }
  Postgres& postgres() { return postgres_; }

  // Calls a function of sql/node_*.sql that writes, and gives its result if it has one.
  Result<uint64_t> write(std::string_view function, Postgres::Values values);
  // The same for one whose first value is JSON.
  Status write(std::string_view function, JsonLine& document, Postgres::Values more = {});

 private:
  Uplink(Postgres postgres, std::string key, std::string name)
      : postgres_(std::move(postgres)), key_(std::move(key)), name_(std::move(name)) {}

  Result<uint64_t> call(std::string_view function, std::string_view first_cast,
                        Postgres::Values values);

  Postgres postgres_;
  std::string key_;
  std::string name_;
  std::string other_name_;
  uint64_t revision_ = 0;
  Time pruned_before_;
};

// Otherwise the error concerns one record, and the others can still be sent.
inline bool needs_new_uplink(const Error& error) {
  return error.number == kConnectionLost || error.number == kTryAgain;
}

}  // namespace cuwarden
