#include "fleet/postgres.h"

#include <endian.h>
#include <libpq-fe.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace cuwarden {
namespace {

// PostgreSQL's numbers for its types, which never change.
enum Type : unsigned { kBool = 16, kBytea = 17, kBigint = 20, kText = 25, kTimestamptz = 1184 };
const std::map<unsigned, unsigned> kArrayTypes = {
    {kBool, 1000}, {kBytea, 1001}, {kBigint, 1016}, {kText, 1009}, {kTimestamptz, 1185}};

constexpr int kBinary = 1;
constexpr Time kEpochOfPostgres = std::chrono::sys_days(std::chrono::year(2000) / 1 / 1);
constexpr Time kLatestTime = std::chrono::sys_days(std::chrono::year(9999) / 12 / 31);

std::string int32_bytes(size_t number) {
  return std::string(bytes_of(htobe32(static_cast<uint32_t>(number))));
}

std::string int64_bytes(int64_t number) {
  return std::string(bytes_of(htobe64(static_cast<uint64_t>(number))));
}

uint64_t number_of(Bytes big_endian) {
  uint64_t number = 0;
  for (const char byte : big_endian) number = number << 8 | static_cast<uint8_t>(byte);
  return number;
}

// An array starts with its dimensions, two more words, and two for each dimension.
std::vector<Bytes> elements_of(Bytes array) {
  const auto take = [&](uint64_t size) {
    const Bytes taken = array.substr(0, size);
    array.remove_prefix(taken.size());
    return taken;
  };
  take(8 + 8 * number_of(take(4)));
  std::vector<Bytes> elements;
  while (!array.empty()) {
    if (const uint64_t size = number_of(take(4)); size != UINT32_MAX)
      elements.push_back(take(size));
  }
  return elements;
}

std::string one_line(const char* message) {
  return join(split(message, "\n\t"), " ");
}

int number_for(std::string_view sql_state) {
  // Another transaction was in the way.
  if (sql_state.starts_with("40")) return kTryAgain;
  if (sql_state == "42501") return kNotAllowed;
  if (sql_state == "3F000" || sql_state == "42883") return kNoSuchObject;
  // No answer, a fault of the connection, a shutdown, or a server that is a standby by now.
  const bool is_lost = sql_state.empty() || sql_state.starts_with("08") ||
                       sql_state.starts_with("57P") || sql_state == "25006";
  return is_lost ? kConnectionLost : EIO;
}

}  // namespace

std::string storable(std::string_view text) {
  std::string bytes(text);
  std::ranges::replace(bytes, '\0', '\xff');
  return valid_utf8(bytes);
}

PgValue::PgValue(bool flag) : PgValue(kBool, std::string(1, flag ? '\1' : '\0')) {}
PgValue::PgValue(Time time)
    : PgValue(
          kTimestamptz,
          int64_bytes((std::clamp(time, Time(), kLatestTime) - kEpochOfPostgres).count() * 1000)) {}
PgValue::PgValue(std::string_view text) : PgValue(kText, storable(text)) {}
PgValue::PgValue(Blob blob) : PgValue(kBytea, std::string(blob.bytes)) {}

PgValue PgValue::of_number(int64_t number) {
  return {kBigint, int64_bytes(number)};
}

PgValue PgValue::start_array(unsigned element_type, size_t size) {
  // One dimension, no NULL, the type, the size, and the first index.
  return {kArrayTypes.at(element_type), int32_bytes(1) + int32_bytes(0) +
                                            int32_bytes(element_type) + int32_bytes(size) +
                                            int32_bytes(1)};
}

void PgValue::append(const PgValue& element) {
  bytes_.append(int32_bytes(element.bytes_.size())).append(element.bytes_);
}

Bytes PgRow::view() {
  const int column = column_++;
  return {PQgetvalue(result_, row_, column),
          static_cast<size_t>(PQgetlength(result_, row_, column))};
}

uint64_t PgRow::number() {
  return number_of(view());
}

std::optional<Time> PgRow::optional_time() {
  const Bytes bytes = view();
  if (bytes.empty()) return std::nullopt;
  const std::chrono::milliseconds since(static_cast<int64_t>(number_of(bytes)) / 1000);
  return std::clamp(kEpochOfPostgres + since, Time(), kLatestTime);
}

std::optional<Digest> PgRow::digest() {
  const Bytes bytes = view();
  Digest digest{};
  if (bytes.size() != digest.size()) return std::nullopt;
  std::ranges::copy(bytes, digest.begin());
  return digest;
}

std::vector<std::string> PgRow::texts() {
  const std::vector<Bytes> elements = elements_of(view());
  return {elements.begin(), elements.end()};
}

std::vector<uint64_t> PgRow::numbers() {
  std::vector<uint64_t> all;
  for (const Bytes element : elements_of(view())) all.push_back(number_of(element));
  return all;
}

void Postgres::Closer::operator()(pg_conn* connection) const {
  PQfinish(connection);
}

void Postgres::Closer::operator()(pg_result* result) const {
  PQclear(result);
}

Result<bool> Postgres::is_printable(const std::string& database) {
  if (database.find_first_of("=:") == std::string::npos) return true;
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(
      PQconninfoParse(database.c_str(), nullptr), PQconninfoFree);
  // libpq's own message would repeat the password.
  if (!options) {
    return fail(
        "--database: it is not a URL such as postgresql://USER@HOST/NAME, or has an option that "
        "libpq does not know; in a password, write @ as %40 and % as %25");
  }
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->val != nullptr && option->dispchar[0] == '*') return false;
  }
  return true;
}

Result<Postgres> Postgres::connect(const std::string& database) {
  TRY(is_printable(database));
  // The user's settings replace those before "dbname". These notice a dead peer within a minute.
  const char* timeout = getenv("PGCONNECT_TIMEOUT");
  const std::array<const char*, 8> keys = {
      "fallback_application_name", "connect_timeout", "keepalives_idle", "keepalives_interval",
      "tcp_user_timeout",          "dbname",          "client_encoding", nullptr};
  const std::array<const char*, 8> values = {"cuwarden", timeout != nullptr ? timeout : "10",
                                             "30",       "10",
                                             "60000",    database.c_str(),
                                             "UTF8",     nullptr};
  Postgres postgres;
  postgres.connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
  PGconn* connection = postgres.connection_.get();
  if (PQstatus(connection) != CONNECTION_OK) {
    const bool is_named = !database.empty() || getenv("PGHOST") != nullptr ||
                          getenv("PGHOSTADDR") != nullptr || getenv("PGSERVICE") != nullptr;
    return Error{one_line(PQerrorMessage(connection)) +
                     (is_named ? "" : " Name the fleet's database with --database or PGHOST."),
                 kConnectionLost};
  }
  PQsetNoticeReceiver(
      connection, [](void*, const PGresult*) {}, nullptr);
  return postgres;
}

std::string Postgres::place() const {
  return fmt::format("database {} on {}", PQdb(connection_.get()), PQhost(connection_.get()));
}

Status Postgres::check(const pg_result* result) const {
  const ExecStatusType status = PQresultStatus(result);
  if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) return Ok{};
  const char* state = PQresultErrorField(result, PG_DIAG_SQLSTATE);
  const char* message = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);
  const bool is_up = PQstatus(connection_.get()) == CONNECTION_OK;
  return Error{
      place() + ": " + one_line(message != nullptr ? message : PQerrorMessage(connection_.get())),
      number_for(state != nullptr && is_up ? state : "")};
}

Status Postgres::run_script(const std::string& sql) {
  const std::unique_ptr<pg_result, Closer> result(PQexec(connection_.get(), sql.c_str()));
  return check(result.get());
}

Status Postgres::for_each(const std::string& sql, const Values& values,
                          const std::function<void(PgRow)>& visit) {
  std::vector<Oid> types;
  std::vector<const char*> starts;
  std::vector<int> sizes;
  for (const PgValue& value : values) {
    types.push_back(value.type());
    starts.push_back(value.bytes().data());
    sizes.push_back(static_cast<int>(value.bytes().size()));
  }
  const std::vector<int> formats(values.size(), kBinary);
  const std::unique_ptr<pg_result, Closer> result(
      PQexecParams(connection_.get(), sql.c_str(), static_cast<int>(values.size()), types.data(),
                   starts.data(), sizes.data(), formats.data(), kBinary));
  TRY(check(result.get()));
  for (int row = 0; row < PQntuples(result.get()); ++row) visit(PgRow(result.get(), row));
  return Ok{};
}

Status Postgres::for_each_of_many(const std::string& sql, const Values& values,
                                  const std::function<void(PgRow)>& visit) {
  TRY(run_script("BEGIN READ ONLY; SET LOCAL jit = off"));
  Status read = for_each(sql, values, visit);
  const Status ended = run_script("ROLLBACK");
  return read ? ended : read;
}

Status Postgres::run(const std::string& sql, const Values& values) {
  return for_each(sql, values, [](PgRow) {});
}

Result<uint64_t> Postgres::number(const std::string& sql, const Values& values) {
  uint64_t found = 0;
  TRY(for_each(sql, values, [&](PgRow row) { found = row.number(); }));
  return found;
}

}  // namespace cuwarden
