#pragma once

#include "base/tell.h"
#include "base/text.h"
#include "sensor/inprocess/watch.h"

namespace cuwarden {

// For the end of the summary of `learn` and `run`.
inline std::string unentered_remark(const Watched& watched) {
  if (watched.unentered.empty()) return "";
  return "; not checked, as the sensor cannot enter them: " +
         shorten(join(watched.unentered, ", "), 400);
}

// Ends as the command did, with `instead_of_success` in place of a 0.
inline int pass_on(const Ending& ending, int instead_of_success = 0) {
  if (!ending.start_error.empty()) tell(ending.start_error);
  die_like(ending);
  return ending.status != 0 ? ending.status : instead_of_success;
}

}  // namespace cuwarden
