#include "fleet/uplink.h"

#include "fleet/schema.h"

namespace cuwarden {

Result<Uplink> Uplink::join(Postgres postgres, std::string key, std::string name) {
  Uplink uplink(std::move(postgres), std::move(key), std::move(name));
  const Status joined =
      uplink.postgres_.for_each("SELECT * FROM cuwarden.node_join($1, $2)",
                                {Blob{uplink.key_}, uplink.name_}, [&](PgRow row) {
                                  uplink.revision_ = row.number();
                                  uplink.pruned_before_ = row.time();
                                });
  if (!joined) return with_role(joined.error(), Role::kNode);
  return uplink;
}

Result<uint64_t> Uplink::call(std::string_view function, std::string_view first_cast,
                              Postgres::Values values) {
  std::string sql = fmt::format("SELECT cuwarden.{}($1, $2, $3, $4{}", function, first_cast);
  values.insert(values.begin(), {Blob{key_}, name_, revision_});
  for (size_t i = 5; i <= values.size(); ++i) sql += fmt::format(", ${}", i);
  const uint64_t result = TRY(postgres_.number(sql + ")", values));
  ++revision_;
  return result;
}

Result<uint64_t> Uplink::write(std::string_view function, Postgres::Values values) {
  return call(function, "", std::move(values));
}

Status Uplink::write(std::string_view function, JsonLine& document, Postgres::Values more) {
  std::string json = document.finish();
  // jsonb has no zero character. In JSON, a backslash and the character after it belong together.
  for (size_t at = 0; (at = json.find('\\', at)) != std::string::npos; at += 2) {
    if (json.compare(at, 6, "\\u0000") == 0) json.replace(at, 6, "\\ufffd");
  }
  more.insert(more.begin(), json);
  TRY(call(function, "::jsonb", std::move(more)));
  return Ok{};
}

}  // namespace cuwarden
