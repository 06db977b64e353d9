#include "agent/config_watch.h"

#include "base/file.h"

namespace cuwarden {

Result<ConfigWatch> ConfigWatch::open(Reader read) {
  AgentConfig first = TRY(read());
  return ConfigWatch(std::move(read), std::move(first));
}

ConfigWatch::ConfigWatch(Reader read, AgentConfig first)
    : read_(std::move(read)),
      first_(std::move(first)),
      is_plain_file_(open_regular_file(first_.file)),
      read_stamp_(stamp_of(first_.file)) {}

bool ConfigWatch::has_settled_change() {
  if (!is_plain_file_) return false;
  const std::string stamp = stamp_of(first_.file);
  return std::exchange(seen_stamp_, stamp) == stamp && stamp != read_stamp_;
}

Result<AgentConfig> ConfigWatch::read_again() {
  if (!is_plain_file_) return first_;
  read_stamp_ = stamp_of(first_.file);
  // Otherwise a file that is gone, or a draft that is still empty, would read as all the defaults.
  if (TRY(read_all(TRY(open_regular_file(first_.file)).get(), SIZE_MAX)).empty())
    return fail("{}: it is empty", first_.file);
  return read_();
}

}  // namespace cuwarden
