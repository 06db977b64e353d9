#pragma once

#include "explain/explanation.h"

namespace cuwarden {

// One word for a shell, on one line, whatever the text holds.
std::string shell_word(std::string_view text);

// Fills in what to run next, for the analysis and each of its explanations.
void suggest_steps(Analysis& analysis, const std::string& state_flag);

}  // namespace cuwarden
