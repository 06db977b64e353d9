#pragma once

// What can be said of a module that has no baseline to be checked against.

#include "model/event.h"
#include "verdict/judge.h"

namespace cuwarden {

// What all of a node's baselines say, whether or not they apply to a job. Threads may share it.
class Catalogue {
 public:
  virtual ~Catalogue() = default;

  // A baseline that lists the digest, and trusts it now.
  virtual std::optional<Holding> holder_of(const Digest& module) = 0;
  // False while some baseline cannot be opened.
  virtual bool is_whole() = 0;
  virtual bool has_generators() = 0;
  // Whether a scan has recorded this file as a library that builds its own operators.
  virtual bool is_scanned_generator(const Digest& file) = 0;
};

// The sensor's answer, corrected for a process that is in no container.
std::optional<Provenance> provenance_for(const Process& process, const ProvenanceFinder& find);

// Reads the module, and searches it for mining traits unless a baseline holds it.
Examination examine(const Observation& module, std::optional<Holding> holder,
                    const Process& process, Catalogue* catalogue);

}  // namespace cuwarden
