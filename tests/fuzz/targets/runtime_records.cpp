// An input is containerd's database, or a cgroup's path and, on the next line, a record in JSON.

#include "identity/bolt.h"
#include "identity/cgroup_names.h"
#include "identity/oci_records.h"
#include "identity/pod_record.h"
#include "target.h"

namespace cuwarden::fuzz {

void run(Bytes input) {
  if (const auto value = bolt_value(input, {"v1", "containers", "image"})) {
    check(!*value || search(input, **value) != Bytes::npos, "a value comes from the database");
    return;
  }
  const std::string cgroup(input.substr(0, input.find('\n')));
  const Bytes json = input.substr(cgroup.size());
  unit_of(cgroup);
  container_ids_in(cgroup);
  if (const auto bundle = read_bundle(json, "id", cgroup)) {
    check(is_within(cgroup, bundle->record.cgroup), "a bundle's container holds the cgroup");
  }
  if (const auto state = read_runc_state(json, cgroup)) {
    check(is_within(cgroup, state->record.cgroup), "runc's container holds the cgroup");
  }
  JsonDocument document;
  if (const auto pod = document.parse(json)) read_pod(*pod);
}

}  // namespace cuwarden::fuzz
