#pragma once

// As much of SQLite as the store needs.

#include <cerrno>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/result.h"
#include "base/timestamp.h"

struct sqlite3;
struct sqlite3_stmt;

namespace cuwarden {

// The `number` of the error for a file that SQLite cannot make sense of.
inline constexpr int kDamagedDatabase = EBADMSG;

// For a lock that another process holds.
enum class Waiting { kSomeSeconds, kNever };

class SqlValue {
 public:
  SqlValue(std::integral auto number) : value_(static_cast<int64_t>(number)) {}
  SqlValue(Time time) : value_(time.time_since_epoch().count()) {}
  SqlValue(std::string_view text) : value_(text) {}
  SqlValue(const std::string& text) : value_(std::string_view(text)) {}

  int bind(sqlite3_stmt* statement, int index) const;

 private:
  std::variant<int64_t, std::string_view> value_;
};

class Row {
 public:
  explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

  // Each takes the next column.
  uint64_t number();
  std::string text();
  Time time() { return Time(std::chrono::milliseconds(number())); }

 private:
  sqlite3_stmt* statement_;
  int column_ = 0;
};

// For one thread at a time. Statements are kept, so `sql` must be a literal.
class Database {
 public:
  using Values = std::initializer_list<SqlValue>;

  // The file must exist.
  static Result<Database> open(const std::string& path, Waiting waiting);

  Status run_script(const std::string& sql);
  Status run(const char* sql, Values values = {});
  Status for_each(const char* sql, Values values, const std::function<void(Row)>& visit);
  // The first column of the last row, or 0 if there is none.
  Result<uint64_t> number(const char* sql, Values values = {});
  Result<std::vector<std::string>> texts(const char* sql, Values values = {});

  // All of `work` takes effect, or none. Other writers wait meanwhile.
  Status transaction(const std::function<Status()>& work, Waiting waiting);
  // All that `work` reads is of one moment. Writers wait meanwhile, so it must be brief.
  Status snapshot(const std::function<Status()>& work);
  Status check_whole();
  // Whether the last fault came from the disk, as when it is full.
  bool disk_failed() const { return disk_failed_; }

 private:
  struct Closer {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  Database() = default;
  Error fault();
  Error damaged() const;

  std::string path_;
  std::unique_ptr<sqlite3, Closer> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Closer>> statements_;
  bool disk_failed_ = false;
};

}  // namespace cuwarden
