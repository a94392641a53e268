#include <sstream>

#include <levin/core/tensors.h>
#include <levin/support/text.h>
#include <levin/train/log/callback_metrics.h>

namespace levin::detail {

void CallbackMetrics::publish(const Results& values) {
  results_.update(values);
  for (const auto& entry : values) {
    measured_at_.set(entry.first, static_cast<double>(progress_.global_step));
  }
}

std::optional<double> CallbackMetrics::find(std::string_view name) const {
  const auto of_this_step = training_.step_value(name);
  return of_this_step ? of_this_step : results_.find(name);
}

std::optional<double> CallbackMetrics::find_fresh(std::string_view name) {
  if (group_.size() > 1) {
    training_.reduce_step(group_);
  }
  const bool is_fresh =
      training_.step_value(name) ||
      measured_at_.find(name) == static_cast<double>(progress_.global_step);
  const auto value = is_fresh ? find(name) : std::nullopt;
  if (!value || group_.size() == 1) {
    return value;
  }

  // A metric may reduce over a subgroup only, but all ranks must decide alike.
  const auto of_rank_zero = tensor_of_numbers({*value});
  group_.broadcast(of_rank_zero);
  return value_of(of_rank_zero);
}

std::optional<std::string> CallbackMetrics::explain_missing(
    const std::string& name) const {
  const bool have_loops_run =
      progress_.epoch > 0 && !progress_.is_epoch_open &&
      (progress_.validations > 0 || !plan_.has_validation);
  if (!have_loops_run || find(name)) {
    return std::nullopt;
  }
  Names logged;
  for (const auto& entry : results_) {
    logged.push_back(entry.first);
  }
  return "there is " + no_such("logged value", name, logged);
}

void CallbackMetrics::require(const std::string& name,
                              const Options& place) const {
  if (const auto problem = explain_missing(name)) {
    place.fail(*problem);
  }
}

void CallbackMetrics::save(StateDict& state) const {
  std::string names;
  std::vector<double> cells;
  for (const auto& [name, value] : results_) {
    names += name + '\n';
    cells.insert(cells.end(), {value, measured_at_.at(name)});
  }
  state.set_text("names", names);
  state.set("values",
            tensor_of_numbers(cells).view({std::ssize(cells) / 2, 2}));
}

void CallbackMetrics::load(const StateDict& state) {
  results_ = measured_at_ = {};
  std::istringstream names(state.text("names"));
  std::string name;
  for (const auto& row : state.tensor("values").unbind()) {
    std::getline(names, name);
    results_.set(name, value_of(row[0]));
    measured_at_.set(name, value_of(row[1]));
  }
}

}  // namespace levin::detail
