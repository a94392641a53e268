#pragma once

#include <map>
#include <string>

#include <levin/core/state_dict.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

/// Saves which parameters have been frozen or unfrozen during a fit, and which
/// submodules have changed between train and eval mode.
///
/// It saves only the flags that differ from those at the start. So a program
/// that sets other flags before it resumes keeps them.
class ModuleFlags {
 public:
  /// A program that owns its loop also owns the modes, and may save while the
  /// module happens to be in eval mode. So a Stepper leaves the modes out.
  ModuleFlags(torch::nn::Module& module, bool saves_modes)
      : module_(module), saves_modes_(saves_modes) {}

  /// Records the flags as they are at the start of training.
  void record_start();
  void return_to_start() const;

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  /// The names are "requires_grad/<parameter>" and "training/<submodule>".
  using Flags = std::map<std::string, bool>;

  Flags current() const;
  void apply(const Flags& flags) const;

  torch::nn::Module& module_;
  bool saves_modes_;
  Flags at_start_;

  /// When the fit first started, each of these had the opposite value, whatever
  /// it had at the start of this part.
  Flags loaded_;
};

}  // namespace levin::detail
