#include <sqlite3.h>

#include <memory>

#include "base/json_reader.h"
#include "identity/bolt.h"
#include "identity/engines.h"
#include "identity/oci_records.h"

namespace cuwarden {
namespace {

using Found = Result<std::optional<std::string>>;

// SQLite would open the file by its real name, which may not exist in the agent's mount namespace.
Found sqlite_config(Bytes file, const std::string& id) {
  sqlite3* opened = nullptr;
  sqlite3_open(":memory:", &opened);
  const std::unique_ptr<sqlite3, int (*)(sqlite3*)> database(opened, sqlite3_close);
  if (!database) return fail("out of memory");
  const auto size = static_cast<sqlite3_int64>(file.size());
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(file.data()));
  sqlite3_stmt* prepared = nullptr;
  if (sqlite3_deserialize(opened, "main", bytes, size, size, SQLITE_DESERIALIZE_READONLY) != 0 ||
      sqlite3_prepare_v2(opened, "SELECT JSON FROM ContainerConfig WHERE ID = ?", -1, &prepared,
                         nullptr) != 0) {
    return Error{sqlite3_errmsg(opened)};
  }
  const std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> query(prepared, sqlite3_finalize);
  sqlite3_bind_text(prepared, 1, id.c_str(), -1, SQLITE_STATIC);
  const int status = sqlite3_step(prepared);
  if (status == SQLITE_DONE) return std::optional<std::string>();
  if (status != SQLITE_ROW) return Error{sqlite3_errmsg(opened)};
  const auto* json = reinterpret_cast<const char*>(sqlite3_column_text(prepared, 0));
  return std::optional<std::string>(json != nullptr ? json : "");
}

Status add_config(const std::string& json, ContainerRecord& record) {
  JsonDocument document;
  const JsonObject config = TRY(document.parse(json));
  record.container.name = config.text("name");
  record.container.image = config.text("rootfsImageName");
  record.container.image_digest = pinned_digest(config.text("RawImageName"));
  if (record.claim.empty()) record.claim = config.object("labels").text(kWorkloadLabel);
  return Ok{};
}

}  // namespace

Status add_podman_details(const FileView& files, const std::string& bundle,
                          ContainerRecord& record) {
  // The bundle is ROOT/DRIVER-containers/ID/userdata. After an upgrade, both databases may be
  // there.
  const std::string root = parent_of(parent_of(parent_of(bundle)));
  const std::string& id = record.container.id;
  if (const auto bolt = files.map(root + "/libpod/bolt_state.db")) {
    const auto config = TRY(bolt_value(bolt->bytes(), {"ctr", id, "config"}));
    if (config) return add_config(*config, record);
  }
  const MappedFile file = TRY(files.map(root + "/db.sql"));
  if (record.container.is_unverified) {
    // A tenant's database is too rich a format to open with the agent's privileges.
    constexpr size_t kMaxSearched = 64 << 20;
    const Bytes start = file.bytes().substr(0, kMaxSearched);
    if (!record.claim.empty() || search(start, kWorkloadLabel) == Bytes::npos) return Ok{};
    return fail("rootless Podman's labels are not read; use --annotation in place of --label");
  }
  const auto config = TRY(sqlite_config(file.bytes(), id).about(root + "/db.sql"));
  if (!config) return fail("Podman's database in {} does not list it", root);
  return add_config(*config, record);
}

}  // namespace cuwarden
