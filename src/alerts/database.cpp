#include "alerts/database.h"

#include <sqlite3.h>

#include <thread>

#include "base/file.h"

namespace cuwarden {
namespace {

// SQLite's own handler backs off to 100 ms, which starves some of many ranks that write at once.
int wait_for_turn(void* /*context*/, int attempts) {
  constexpr int kAttemptsInFiveSeconds = 1000;
  if (attempts >= kAttemptsInFiveSeconds) return 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(5));
  return 1;
}

}  // namespace

int SqlValue::bind(sqlite3_stmt* statement, int index) const {
  if (const auto* number = std::get_if<int64_t>(&value_)) {
    return sqlite3_bind_int64(statement, index, *number);
  }
  const auto text = std::get<std::string_view>(value_);
  return sqlite3_bind_text64(statement, index, text.empty() ? "" : text.data(), text.size(),
                             SQLITE_STATIC, SQLITE_UTF8);
}

uint64_t Row::number() {
  return sqlite3_column_int64(statement_, column_++);
}

std::string Row::text() {
  const auto* start = static_cast<const char*>(sqlite3_column_blob(statement_, column_));
  const int size = sqlite3_column_bytes(statement_, column_++);
  return start == nullptr ? std::string() : std::string(start, size);
}

void Database::Closer::operator()(sqlite3* connection) const {
  sqlite3_close_v2(connection);
}

void Database::Closer::operator()(sqlite3_stmt* statement) const {
  sqlite3_finalize(statement);
}

Result<Database> Database::open(const std::string& path, Waiting waiting) {
  Database database;
  database.path_ = path;
  sqlite3* connection = nullptr;
  const int opened = sqlite3_open_v2(path.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  database.connection_.reset(connection);
  if (opened != SQLITE_OK) return database.fault();
  if (waiting != Waiting::kNever) sqlite3_busy_handler(connection, wait_for_turn, nullptr);
  // The journal stays a rollback journal. A write-ahead log is unsafe in a home folder that several
  // hosts mount, and cannot be opened on a full disk.
  TRY(database.run_script(
      "PRAGMA foreign_keys = ON; PRAGMA trusted_schema = OFF; PRAGMA temp_store = MEMORY"));
  return database;
}

Error Database::fault() {
  const int code = sqlite3_errcode(connection_.get());
  disk_failed_ = code == SQLITE_FULL || code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
  const std::string_view words = sqlite3_errmsg(connection_.get());
  if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || words == "unsupported file format")
    return damaged();
  const int number = disk_failed_ ? sqlite3_system_errno(connection_.get()) : 0;
  if (number != 0 && code != SQLITE_FULL) return system_error(path_, number);
  return {fmt::format("{}: {}", path_, words), code == SQLITE_BUSY ? EBUSY : EIO};
}

Error Database::damaged() const {
  return {path_ + ": it is damaged, or is no alert store; move it away to start a new one",
          kDamagedDatabase};
}

Status Database::check_whole() {
  if (TRY(texts("PRAGMA quick_check(1)")) != std::vector<std::string>{"ok"}) return damaged();
  return Ok{};
}

Status Database::run_script(const std::string& sql) {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    return fault();
  }
  return Ok{};
}

Status Database::for_each(const char* sql, Values values, const std::function<void(Row)>& visit) {
  auto& kept = statements_[sql];
  if (!kept) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr) != SQLITE_OK) {
      return fault();
    }
    kept.reset(prepared);
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> in_use(kept.get(), sqlite3_reset);
  int index = 0;
  for (const SqlValue& value : values) {
    if (value.bind(in_use.get(), ++index) != SQLITE_OK) return fault();
  }
  int code = 0;
  while ((code = sqlite3_step(in_use.get())) == SQLITE_ROW) visit(Row(in_use.get()));
  if (code != SQLITE_DONE) return fault();
  return Ok{};
}

Status Database::run(const char* sql, Values values) {
  return for_each(sql, values, [](Row) {});
}

Result<uint64_t> Database::number(const char* sql, Values values) {
  uint64_t found = 0;
  TRY(for_each(sql, values, [&](Row row) { found = row.number(); }));
  return found;
}

Result<std::vector<std::string>> Database::texts(const char* sql, Values values) {
  std::vector<std::string> found;
  TRY(for_each(sql, values, [&](Row row) { found.push_back(row.text()); }));
  return found;
}

Status Database::snapshot(const std::function<Status()>& work) {
  TRY(run("BEGIN"));
  Status done = work();
  sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return done;
}

Status Database::transaction(const std::function<Status()>& work, Waiting waiting) {
  // An exclusive one meets a reader's lock at once, and not only when its work is done.
  const bool waits = waiting != Waiting::kNever;
  sqlite3_busy_handler(connection_.get(), waits ? wait_for_turn : nullptr, nullptr);
  TRY(run(waits ? "BEGIN IMMEDIATE" : "BEGIN EXCLUSIVE"));
  Status done = work();
  if (done) done = run("COMMIT");
  // After some faults SQLite has rolled back already, and this one fails harmlessly.
  if (!done) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  return done;
}

}  // namespace cuwarden
