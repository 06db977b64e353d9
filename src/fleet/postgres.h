#pragma once

// As much of libpq as the fleet needs. Values travel apart from the SQL, in binary. Nothing lasts
// beyond a transaction, so a pooler may give each one another connection.

#include <functional>
#include <memory>
#include <vector>

#include "base/result.h"
#include "base/sha256.h"
#include "base/timestamp.h"

struct pg_conn;
struct pg_result;

namespace cuwarden {

// The `number` of an error says what is worth trying next.
inline constexpr int kConnectionLost = ENOTCONN;
inline constexpr int kTryAgain = EAGAIN;
inline constexpr int kNotAllowed = EACCES;
inline constexpr int kNoSuchObject = ENOENT;

// PostgreSQL's text is UTF-8 without a zero byte. Each other byte becomes U+FFFD.
std::string storable(std::string_view text);

struct Blob {
  Bytes bytes;
};

class PgValue {
 public:
  PgValue(bool flag);
  PgValue(std::integral auto number) : PgValue(of_number(static_cast<int64_t>(number))) {}
  PgValue(Time time);
  PgValue(std::string_view text);
  PgValue(const std::string& text) : PgValue(std::string_view(text)) {}
  PgValue(const char*) = delete;  // It would count as a flag.
  PgValue(Blob blob);
  PgValue(const Digest& digest) : PgValue(Blob{bytes_of(digest)}) {}

  // An array of what `get` gives for each item.
  template <class Range, class Get = std::identity>
  static PgValue array(const Range& items, Get get = {}) {
    using Element = std::remove_cvref_t<std::invoke_result_t<Get, decltype(*items.begin())>>;
    PgValue all = start_array(PgValue(Element{}).type_, items.size());
    for (const auto& item : items) all.append(PgValue(std::invoke(get, item)));
    return all;
  }

  unsigned type() const { return type_; }
  const std::string& bytes() const { return bytes_; }

 private:
  PgValue(unsigned type, std::string bytes) : type_(type), bytes_(std::move(bytes)) {}
  static PgValue of_number(int64_t number);
  static PgValue start_array(unsigned element_type, size_t size);
  void append(const PgValue& element);

  unsigned type_;
  std::string bytes_;
};

class PgRow {
 public:
  PgRow(const pg_result* result, int row) : result_(result), row_(row) {}

  // Each takes the next column. NULL gives an empty value.
  uint64_t number();
  bool flag() { return number() != 0; }
  Bytes view();
  std::string text() { return std::string(view()); }
  std::optional<Time> optional_time();
  Time time() { return optional_time().value_or(Time()); }
  std::optional<Digest> digest();
  std::vector<std::string> texts();
  std::vector<uint64_t> numbers();

 private:
  const pg_result* result_;
  int row_;
  int column_ = 0;
};

class Postgres {
 public:
  using Values = std::vector<PgValue>;

  // `database` is a URL, libpq's "key=value" words, a name, or empty.
  static Result<Postgres> connect(const std::string& database);
  // Whether `database` can be shown, as it holds no secret. Fails if it is malformed.
  static Result<bool> is_printable(const std::string& database);

  // "database NAME on HOST"
  std::string place() const;

  // All of it takes effect, or none.
  Status run_script(const std::string& sql);
  Status for_each(const std::string& sql, const Values& values,
                  const std::function<void(PgRow)>& visit);
  // The same without PostgreSQL's compiler, which large tables call up, and which then takes longer
  // than the query. That costs two more round trips.
  Status for_each_of_many(const std::string& sql, const Values& values,
                          const std::function<void(PgRow)>& visit);
  Status run(const std::string& sql, const Values& values = {});
  // The first column of the last row, or 0 if there is none.
  Result<uint64_t> number(const std::string& sql, const Values& values = {});

 private:
  struct Closer {
    void operator()(pg_conn* connection) const;
    void operator()(pg_result* result) const;
  };

  Postgres() = default;
  Status check(const pg_result* result) const;

  std::unique_ptr<pg_conn, Closer> connection_;
};

}  // namespace cuwarden
