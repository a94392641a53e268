#include <levin/train/loop/progress.h>

namespace levin::detail {
namespace {

/// Lists the counters once, for saving and for loading. The names are part of
/// the checkpoint format.
void visit_counters(auto& progress, const auto& visit) {
  visit("epoch", progress.epoch);
  visit("global_step", progress.global_step);
  visit("windows", progress.windows);
  visit("batches_in_window", progress.batches_in_window);
  visit("batches_in_epoch", progress.batches_in_epoch);
  visit("batches_in_all", progress.batches_in_all);
  visit("validations", progress.validations);
  visit("is_epoch_open", progress.is_epoch_open);
  visit("is_data_done", progress.is_data_done);
  visit("is_validation_due", progress.is_validation_due);
}

}  // namespace

void Progress::save(StateDict& state) const {
  visit_counters(*this, [&](const char* name, int64_t value) {
    state.set_integer(name, value);
  });
  state.set_number("seconds", seconds);
}

void Progress::load(const StateDict& state) {
  visit_counters(*this, [&]<typename T>(const char* name, T& value) {
    value = static_cast<T>(state.integer(name));
  });
  seconds = state.number("seconds");
}

}  // namespace levin::detail
