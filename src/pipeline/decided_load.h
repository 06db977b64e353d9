#pragma once

#include "pipeline/contents.h"
#include "pipeline/examination.h"
#include "policy/declarations.h"

namespace cuwarden {

// One load, from the decision on its modules to their events. It neither acts nor stores.
class DecidedLoad {
 public:
  struct Module {
    // An undeclared module has none, unless a shared baseline trusts or revokes it.
    std::optional<Decision> decision;
    std::optional<Examination> examination;  // Of an undeclared one.
    std::optional<Verdict> explained;
    std::optional<Bytes> bytes;
    std::optional<std::optional<Holding>> holder;  // Once it has been looked for.
    Contents contents;                             // The last that were read.

    bool is_trusted() const { return decision && decision->is_trusted(); }
  };

  // `catalogue` may be null.
  DecidedLoad(Load load, Declaration declaration, std::shared_ptr<const Judge> judge,
              ContentReader& contents, Catalogue* catalogue);

  // Does only what trust depends on. Gives false if that needs bytes which cannot be had.
  bool decide();
  bool is_trusted() const;
  // Whether the decisions alone call for stopping the process.
  bool must_stop() const;
  // Gives the undeclared modules their examinations.
  void examine_undeclared();
  // Whether it has mining traits in code that no baseline holds. It takes as long as explaining.
  bool has_foreign_mining_traits();
  // Takes from the sensor what alerts will need, and lets go of the rest.
  void secure_evidence();

  // This reads nothing that a tenant can stall, and changes nothing that `event_for` reads.
  std::vector<Verdict> explain(const std::atomic<bool>& is_given_up);
  // Without its action and its alert. `explained` may be null.
  EventBody event_for(size_t index, const Verdict* explained) const;

  Load& load() { return load_; }
  const Load& load() const { return load_; }
  const std::vector<Module>& modules() const { return modules_; }
  const Declaration& declaration() const { return declaration_; }

 private:
  enum class Fetching { kAllowed, kNotAllowed };

  bool decide_on_undeclared(size_t index);
  Observation observe(size_t index, Fetching fetching, Traits at_least = Traits::kSkip);
  const std::optional<Holding>& holder_of(size_t index);
  Verdict explanation_of(size_t index, Fetching fetching);

  Load load_;
  const Declaration declaration_;
  const std::shared_ptr<const Judge> judge_;
  ContentReader& contents_;
  Catalogue* catalogue_;
  std::vector<Module> modules_;
};

}  // namespace cuwarden
