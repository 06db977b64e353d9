#include "explain/steps.h"

#include <unistd.h>

#include "base/text.h"

namespace cuwarden {
namespace {

// Too many digits for anyone to make a second module that starts the same.
constexpr size_t kPinnedDigits = 32;

std::string file_word(const std::string& path) {
  return shell_word(path.starts_with('-') ? "./" + path : path);
}

std::string command(const Addressing& addressing, std::string_view words) {
  return fmt::format("{} {}{}", addressing.program(), words, addressing.flags);
}

class Adviser {
 public:
  Adviser(const Explanation& explanation, const Addressing& addressing)
      : it_(explanation),
        addressing_(addressing),
        digest_(digest_text(it_.seen.module.digest.value_or(Digest{}))),
        baseline_(has_baseline_here() ? file_word(it_.baseline->path) : "BASELINE"),
        is_signed_(has_baseline_here() && access((it_.baseline->path + ".sig").c_str(), F_OK) == 0),
        to_edit_(is_signed_ ? "COPY --serial NEXT" : baseline_) {}

  std::vector<Step> advise() && {
    if (addressing_.is_fleet && it_.seen.module.digest && it_.cause != Cause::kKnown)
      add("see every job that has loaded the module", inventory_of_module());
    switch (it_.cause) {
      case Cause::kMiningTraits:
        find_process();
        inspect();
        if (it_.seen.module.provenance && !addressing_.is_fleet)
          add("see who else has loaded the module on this node", inventory_of_module());
        decide("if nobody can account for the module, revoke it", "revoke");
        break;
      case Cause::kRevoked:
      case Cause::kUnreadable:
        find_process();
        inspect();
        break;
      case Cause::kTamperingOrRebuild:
        advise_on_change();
        break;
      case Cause::kNewCode:
        inspect();
        advise_on_compiling();
        decide("if the job's owner confirms that the module belongs, approve it", "approve");
        break;
      case Cause::kExpiredApproval:
        decide("if the module is still needed, approve it again", "approve");
        break;
      case Cause::kUpdate:
      case Cause::kWrongDeclaration:
        advise_on_holder(it_.holders.front().baseline);
        break;
      case Cause::kUndeclared:
        if (!it_.is_low) inspect();
        add("see what else the owner loads, and the command that would make its baseline",
            command(addressing_, "inventory"));
        break;
      default:
        break;
    }
    return std::move(steps_);
  }

  Step advise_on(const NewPackage& package) const {
    std::vector<std::string> files(package.files.size());
    std::ranges::transform(package.files, files.begin(), file_word);
    const std::string baseline =
        it_.baseline ? to_edit_ : fmt::format("{0}.baseline --workload {0}", workload());
    return {fmt::format("if the job's owner confirms the package, approve it{}",
                        is_signed_ ? " in a COPY of " + baseline_ + ", and sign that" : ""),
            fmt::format("cuwarden baseline approve {} {} --reason {}", baseline, join(files, " "),
                        shell_word(package.name + " " + package.version))};
  }

 private:
  void add(std::string purpose, std::string command) {
    steps_.push_back({std::move(purpose), std::move(command)});
  }

  // The path of a fleet's baseline is one of a node, unless the user has named the file.
  bool has_baseline_here() const {
    return it_.baseline && (!addressing_.is_fleet || it_.baseline->path == it_.baseline->file);
  }
  std::string inventory_of_module() const {
    return command(addressing_, "inventory --digest " + digest_);
  }
  std::string workload() const { return it_.workload.empty() ? "NAME" : shell_word(it_.workload); }
  std::string target() const { return it_.alert != 0 ? digest_ : file_word(it_.seen.module.path); }

  void find_process() {
    if (!it_.process) return;
    add(fmt::format("on {}, see whether the process still runs, and whose it is",
                    it_.process->host),
        fmt::format("ps -o pid,user,lstart,args -p {}", it_.process->process.pid));
  }

  void inspect() {
    const bool is_path_here = !addressing_.is_fleet || it_.alert == 0;
    const std::string& file =
        it_.evidence.empty() && is_path_here ? it_.seen.module.path : it_.evidence;
    if (!file.empty())
      add("list the module's images and kernels", "cuwarden inspect --kernels " + file_word(file));
  }

  void decide(const std::string& purpose, std::string_view verb) {
    const std::string module =
        it_.alert == 0 ? target()
                       : fmt::format("{}{}:{}{}", addressing_.target(), it_.alert,
                                     digest_.substr(kSha256Scheme.size() + 1, kPinnedDigits),
                                     addressing_.flags);
    // An undeclared job has no baseline, but a shared deny list reaches it.
    const bool needs_deny_list = verb == "revoke" && it_.kind == name_of(GapKind::kUndeclared);
    add(needs_deny_list ? purpose + " in a deny list, and share that" : purpose,
        fmt::format("cuwarden baseline {} {} {} --reason REASON", verb,
                    needs_deny_list ? "deny.baseline --workload deny" : to_edit_, module));
    if (is_signed_)
      add(baseline_ + " is signed, so edit a COPY of it; then sign and publish the copy",
          "cuwarden baseline sign COPY --key KEY");
  }

  void advise_on_compiling() {
    if (it_.has_triton_marks) {
      add("the module looks compiled by Triton; if tensor shapes vary, approve Triton as a "
          "generator",
          fmt::format(
              "cuwarden baseline approve {} --generator SITE_PACKAGES/triton --reason REASON",
              to_edit_));
    }
    // Triton's kernels are also loaded by path, from its cache.
    if (it_.has_triton_marks || it_.seen.module.origin == Origin::kMemory) {
      add("if the job compiles the module at run time, learn it from a run that you trust",
          fmt::format("cuwarden learn --workload {} -o {} --append -- COMMAND", workload(),
                      to_edit_));
    }
  }

  void advise_on_change() {
    const OnDisk on_disk = it_.nearest ? it_.nearest->on_disk : OnDisk::kNotChecked;
    const std::string& path = it_.seen.module.path;
    if (on_disk == OnDisk::kOnlyInMemory) {
      find_process();
      return decide("if the job has no reason to patch its own code, revoke the module", "revoke");
    }
    if (on_disk == OnDisk::kFileDiffers && !path.empty() && it_.alert != 0) {
      add("see what else differs in the file",
          fmt::format("cuwarden verify {} --baseline {}", file_word(path), baseline_));
    }
    const std::string again = command(addressing_, "explain " + target()) +
                              (it_.alert == 0 ? " --baseline " + baseline_ : "");
    if (it_.nearest && it_.nearest->original.empty() && it_.was_read)
      add("find the changed bytes, with a copy of the original file", again + " --original FILE");
    add("if this may be an upgrade, scan a trusted copy of the new release, and explain again",
        fmt::format(
            "cuwarden scan PATH --workload {} -o new.baseline && {} --baseline new.baseline",
            workload(), again));
    // Triton reuses a kernel's name for another shape, which looks like a change.
    if (it_.has_triton_marks) advise_on_compiling();
    decide("if the job's owner confirms the change, approve the module", "approve");
  }

  void advise_on_holder(const NamedBaseline& other) {
    if (!it_.baseline) {
      return add(
          "see the baseline that has the module, and declare its workload if that fits the job",
          "cuwarden baseline show " + file_word(other.file));
    }
    const std::string both = file_word(it_.baseline->file) + " " + file_word(other.file);
    add(it_.cause == Cause::kUpdate
            ? "see what changed between the two baselines"
            : fmt::format("compare the two baselines, and declare workload {} if that fits the job",
                          other.workload),
        "cuwarden baseline diff " + both);
    if (it_.cause == Cause::kUpdate)
      add("accept both releases during a rollout",
          "cuwarden baseline merge " + both + " -o both.baseline");
  }

  const Explanation& it_;
  const Addressing& addressing_;
  const std::string digest_;
  const std::string baseline_;
  // Changing a signed baseline where it lies would make agents refuse it.
  const bool is_signed_;
  const std::string to_edit_;
  std::vector<Step> steps_;
};

}  // namespace

void suggest_steps(Analysis& analysis, const Addressing& addressing) {
  for (Explanation& explanation : analysis.explanations)
    explanation.steps = Adviser(explanation, addressing).advise();
  if (!analysis.alert) return;
  const Alert& alert = *analysis.alert;
  if (analysis.package) {
    analysis.steps.push_back(
        Adviser(analysis.explanations.front(), addressing).advise_on(*analysis.package));
  }
  if (analysis.explanations.empty() && !analysis.processes.empty() &&
      !analysis.processes.front().process.is_whole_pod()) {
    const SeenProcess& first = analysis.processes.front();
    analysis.steps.push_back({fmt::format("on {}, see whether the process still runs", first.host),
                              fmt::format("ps -o pid,user,lstart,args -p {}", first.process.pid)});
  }
  if (analysis.explanations.size() < alert.module_count) {
    analysis.steps.push_back(
        {"explain every module", command(addressing, fmt::format("explain {} --all", alert.id))});
  }
  if (!alert.acknowledged) {
    analysis.steps.push_back(
        {"once the alert is dealt with, acknowledge it",
         command(addressing, fmt::format("alerts ack {} --note NOTE", alert.id))});
  }
}

}  // namespace cuwarden
