#pragma once

#include <functional>
#include <map>
#include <set>

#include "model/severity.h"
#include "output/sink.h"

namespace cuwarden {

// Shows findings to people on standard error.
class TerminalSink : public Sink {
 public:
  using Demangler = std::function<std::string(std::string_view)>;

  // It shows a finding once, and only so many. With `period`, it starts afresh that often.
  explicit TerminalSink(Demangler demangle, std::optional<std::chrono::minutes> period = {})
      : demangle_(std::move(demangle)), period_(period) {}
  bool wants(const Event& event) const override;
  Status write(const Event& event) override;

 private:
  std::string describe(const LoadEvent& load);
  std::string describe(const FileEvent& file);
  std::string describe(const Gap& gap);
  static std::string describe(const Notice& notice);
  std::string describe_undeclared(const Gap& gap, const ModuleFacts& module,
                                  const Examination& found);
  std::string describe_generator(const LoadEvent& load);
  std::string describe_finding(const ModuleFacts& module, const Verdict& verdict,
                               std::string_view outcome, std::string_view place);
  // What to show in place of a finding that is a repeat, or one too many.
  std::optional<std::string> hold_back(const std::string& key, Severity severity);
  std::string list_traits(const std::vector<MiningTrait>& traits) const;
  std::string list_kernels(std::string_view label, const std::vector<std::string>& kernels) const;

  Demangler demangle_;
  std::optional<std::chrono::minutes> period_;
  Time period_start_;
  // Each has its own limit, so that what matters little cannot crowd out what matters most.
  std::map<Severity, std::set<std::string>> shown_;
  std::set<Digest> generators_;
};

}  // namespace cuwarden
