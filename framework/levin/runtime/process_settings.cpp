#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <levin/runtime/process_settings.h>
#include <levin/support/autograd.h>

namespace levin::detail {

ProcessSettingsGuard::ProcessSettingsGuard(const ProcessSettings& wanted) {
  if (wanted.threads && *wanted.threads != at::get_num_threads()) {
    threads_before_ = at::get_num_threads();
    at::set_num_threads(*wanted.threads);
  }
  if (wanted.deterministic) {
    auto& context = at::globalContext();
    determinism_before_.emplace(context.deterministicAlgorithms(),
                                context.deterministicAlgorithmsWarnOnly());
    context.setDeterministicAlgorithms(true, /*warn_only=*/false);
  }
  if (wanted.detect_anomaly) {
    anomaly_before_ = exchange_anomaly_mode(true);
  }
  if (wanted.default_type) {
    default_type_before_ = c10::get_default_dtype();
    c10::set_default_dtype(c10::scalarTypeToTypeMeta(*wanted.default_type));
  }
}

ProcessSettingsGuard::~ProcessSettingsGuard() {
  if (default_type_before_) {
    c10::set_default_dtype(*default_type_before_);
  }
  if (anomaly_before_) {
    exchange_anomaly_mode(*anomaly_before_);
  }
  if (determinism_before_) {
    at::globalContext().setDeterministicAlgorithms(determinism_before_->first,
                                                   determinism_before_->second);
  }
  if (threads_before_) {
    at::set_num_threads(*threads_before_);
  }
}

}  // namespace levin::detail
