#pragma once

#include "agent/agent.h"

namespace cuwarden {

// Runs the agent until it is told to stop, or says why it cannot start and gives false. Threads are
// still at work afterwards, so the program must end without destroying anything.
bool serve(AgentSetup setup);

}  // namespace cuwarden
