#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <levin/runtime/process_settings.h>
#include <levin/runtime/shared_setting.h>
#include <levin/support/autograd.h>

namespace levin::detail {
namespace {

struct Determinism {
  bool is_on = false;
  bool only_warns = false;

  bool operator==(const Determinism&) const = default;
};

Determinism get_determinism() {
  const auto& context = at::globalContext();
  return {.is_on = context.deterministicAlgorithms(),
          .only_warns = context.deterministicAlgorithmsWarnOnly()};
}

void set_determinism(Determinism value) {
  at::globalContext().setDeterministicAlgorithms(value.is_on, value.only_warns);
}

void set_default_type(at::ScalarType type) {
  c10::set_default_dtype(c10::scalarTypeToTypeMeta(type));
}

struct SharedSettings {
  SharedSetting<int> threads{at::get_num_threads, at::set_num_threads,
                             /*is_per_thread=*/true};
  SharedSetting<Determinism> determinism{get_determinism, set_determinism};
  SharedSetting<bool> anomaly_mode{is_anomaly_mode_on, set_anomaly_mode};
  SharedSetting<at::ScalarType> default_type{
      c10::get_default_dtype_as_scalartype, set_default_type};
};

SharedSettings& shared_settings() {
  // It is never destroyed, because a Stepper may be a static variable.
  static auto* const settings = new SharedSettings;
  return *settings;
}

}  // namespace

ProcessSettingsGuard::ProcessSettingsGuard(const ProcessSettings& wanted)
    : wanted_(wanted) {
  SharedSettings& shared = shared_settings();
  if (wanted_.threads) {
    shared.threads.hold(this, *wanted_.threads);
  }
  if (wanted_.deterministic) {
    shared.determinism.hold(this, {.is_on = true});
  }
  if (wanted_.detect_anomaly) {
    shared.anomaly_mode.hold(this, true);
  }
  if (wanted_.default_type) {
    shared.default_type.hold(this, *wanted_.default_type);
  }
}

ProcessSettingsGuard::~ProcessSettingsGuard() {
  SharedSettings& shared = shared_settings();
  if (wanted_.default_type) {
    shared.default_type.release(this);
  }
  if (wanted_.detect_anomaly) {
    shared.anomaly_mode.release(this);
  }
  if (wanted_.deterministic) {
    shared.determinism.release(this);
  }
  if (wanted_.threads) {
    shared.threads.release(this);
  }
}

}  // namespace levin::detail
