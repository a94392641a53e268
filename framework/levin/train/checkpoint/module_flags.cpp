#include <levin/support/modules.h>
#include <levin/train/checkpoint/module_flags.h>

namespace levin::detail {
namespace {

constexpr const char* kRequiresGradPrefix = "requires_grad/";
constexpr const char* kTrainingPrefix = "training/";

}  // namespace

ModuleFlags::Flags ModuleFlags::current() const {
  Flags flags;
  for (const auto& parameter : parameters_of(module_)) {
    flags[kRequiresGradPrefix + parameter.key()] = parameter->requires_grad();
  }
  if (saves_modes_) {
    for (const Submodule& submodule : submodules_of(module_)) {
      flags[kTrainingPrefix + submodule.name] = submodule.is_training;
    }
  }
  return flags;
}

void ModuleFlags::apply(const Flags& flags) const {
  std::vector<Submodule> submodules = submodules_of(module_);
  bool has_other_modes = false;
  for (Submodule& submodule : submodules) {
    const auto flag = flags.find(kTrainingPrefix + submodule.name);
    if (flag != flags.end() && flag->second != submodule.is_training) {
      submodule.is_training = flag->second;
      has_other_modes = true;
    }
  }
  if (has_other_modes) {
    set_modes(submodules);
  }

  for (const auto& parameter : parameters_of(module_)) {
    const auto flag = flags.find(kRequiresGradPrefix + parameter.key());
    if (flag != flags.end()) {
      parameter->requires_grad_(flag->second);
    }
  }
}

void ModuleFlags::record_start() {
  at_start_ = current();
}

void ModuleFlags::return_to_start() const {
  apply(at_start_);
}

void ModuleFlags::save(StateDict& state) const {
  for (const auto& [name, flag] : current()) {
    const bool has_changed =
        loaded_.contains(name)
            ? flag == loaded_.at(name)
            : at_start_.contains(name) && flag != at_start_.at(name);
    if (has_changed) {
      state.set_integer(name, flag ? 1 : 0);
    }
  }
}

void ModuleFlags::load(const StateDict& state) {
  loaded_.clear();
  for (const auto& name : state.names()) {
    loaded_[name] = state.integer(name) != 0;
  }
  apply(loaded_);
}

}  // namespace levin::detail
