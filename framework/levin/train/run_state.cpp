#include <array>
#include <cmath>
#include <sstream>

#include <ATen/ops/from_blob.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/objective/real_rows.h>
#include <levin/plugin/context_data.h>
#include <levin/runtime/signals.h>
#include <levin/support/modules.h>
#include <levin/support/text.h>
#include <levin/train/run_state.h>

namespace levin::detail {
namespace {

Context make_context(const Environment& environment,
                     torch::nn::Module& module) {
  const Placement& placement = environment.placement;
  move_module(module, placement.device, placement.storage_type);

  // What a plugin makes for itself should match the model.
  const auto parameters = parameters_of(module);
  auto options =
      at::TensorOptions(placement.device).dtype(placement.storage_type);
  if (!parameters.is_empty() && parameters.front()->is_floating_point()) {
    options = options.dtype(parameters.front()->scalar_type());
  }

  Context context = environment.registry.context({.parameters = parameters,
                                                  .seed = environment.seed,
                                                  .group = environment.group,
                                                  .tensor_options = options});
  Host& host = *context.data().host;
  host.checks_finite = environment.settings.checks_finite;
  host.scaler = LossScaler(placement.autocast_type == at::kHalf);
  return context;
}

}  // namespace

RunState::RunState(const Environment& environment, Trainable& model,
                   Stage stage, std::optional<fs::path> earlier_folder)
    : environment(environment),
      settings(environment.settings),
      model(model),
      context(make_context(environment, model.as_module())),
      folder(settings.root_dir, std::move(earlier_folder)),
      planned_epochs(settings.max_epochs),
      planned_steps(settings.max_steps),
      stage_(stage) {
  for (const auto& [name, function] : model.functions_) {
    context.offer(name, function);
  }
  for (const auto& [name, wrap] : model.networks_) {
    context.offer(name, wrap());
  }
}

RunState::Attachment::Attachment(RunState& run)
    : model_(run.model), before_(std::exchange(run.model.run_, &run)) {}

RunState::Attachment::~Attachment() {
  model_.run_ = before_;
}

void RunState::set_up() {
  const auto before = parameters_of(module());
  call(&Hooks::setup);

  // By now the parameters are placed, compared among ranks and known to
  // plugins.
  const auto added = without(parameters_of(module()), before);
  if (!added.is_empty()) {
    throw Error(fmt::format(
        "setup() registered {}, which would not be trained. Register layers in "
        "the module's constructor",
        quoted_list(added.keys())));
  }
}

Step RunState::forward(Step (Trainable::*step)(const Batch&),
                       std::string_view name, const Batch& batch) {
  try {
    const PrecisionGuard precision(environment.placement);
    Step result = (model.*step)(batch);
    result.weight = checked_weight(result, batch);
    return result;
  } catch (const Error& error) {
    throw Error(fmt::format("{}, batch {} of epoch {}: {}", name,
                            cursor.batch_index, progress.epoch, error.what()));
  } catch (c10::Error& error) {
    // It keeps its type, which the program may be catching.
    error.add_context(fmt::format("in {}, batch {} of epoch {}", name,
                                  cursor.batch_index, progress.epoch));
    throw;
  }
}

void RunState::publish(const Results& values) {
  results_.update(values);
  for (const auto& entry : values) {
    measured_at_.set(entry.first, static_cast<double>(progress.global_step));
  }
}

int64_t RunState::log_step() const {
  // Between windows, a row belongs to the one that has just ended.
  const bool is_between = stage_ == Stage::kFit &&
                          progress.batches_in_window == 0 &&
                          log_target.place != LogTarget::Place::kTrainingBatch;
  return std::max<int64_t>(progress.windows - (is_between ? 1 : 0), 0);
}

void RunState::write_row(Results row, int64_t step) {
  if (!row.empty() && group().rank() == 0) {
    row.set("epoch", static_cast<double>(progress.epoch));
    call(&Hooks::on_log, step, row);
  }
}

std::optional<double> RunState::metric(std::string_view name) const {
  const auto of_this_step = train_book.step_value(name);
  return of_this_step ? of_this_step : results_.find(name);
}

std::optional<double> RunState::fresh_metric(std::string_view name) {
  if (group().size() > 1) {
    train_book.pool_step(group());
  }
  const bool is_fresh =
      train_book.step_value(name) ||
      measured_at_.find(name) == static_cast<double>(progress.global_step);
  const auto value = is_fresh ? metric(name) : std::nullopt;
  if (!value || group().size() == 1) {
    return value;
  }

  // A metric may pool over some ranks only, but all must decide alike.
  const auto of_rank_zero = tensor_of_numbers({*value});
  group().broadcast(of_rank_zero);
  return value_of(of_rank_zero);
}

std::optional<std::string> RunState::missing_metric(
    const std::string& name) const {
  const bool had_its_chance = progress.epoch > 0 && !progress.is_epoch_open &&
                              (progress.validations > 0 || !has_validation);
  if (!had_its_chance || metric(name)) {
    return std::nullopt;
  }
  Names logged;
  for (const auto& entry : results_) {
    logged.push_back(entry.first);
  }
  return "there is " + no_such("logged value", name, logged);
}

void RunState::require_metric(const std::string& name,
                              const Options& place) const {
  if (const auto problem = missing_metric(name)) {
    place.fail(*problem);
  }
}

Results RunState::progress_bar_metrics() const {
  Results values;
  for (const auto& name : progress_bar_names_) {
    if (const auto value = metric(name)) {
      values.set(name, *value);
    }
  }
  return values;
}

NamedTensors RunState::weights() const {
  return weights_of(module());
}

fs::path RunState::log_dir() {
  if (group().rank() == 0) {
    folder.open(Group());  // the other ranks learnt the path at the start
  }
  return folder.path().value_or("");
}

void RunState::log(std::string_view name, const at::Tensor& value,
                   const LogOptions& options) {
  if (!value.defined() || value.numel() != 1) {
    throw Error(fmt::format("log(\"{}\"): the value is {}, expected a scalar",
                            name, describe(value)));
  }
  add_to_book(name, LoggedValue::of(value), options);
}

void RunState::log(std::string_view name, double value,
                   const LogOptions& options) {
  add_to_book(name, {.number = value}, options);
}

void RunState::add_to_book(std::string_view name, LoggedValue reading,
                           const LogOptions& options) {
  using Place = LogTarget::Place;
  if (stage_ == Stage::kPredict) {
    return;
  }
  const auto fail = [&](std::string_view problem) {
    throw Error(fmt::format("log(\"{}\"): {}", name, problem));
  };
  if (log_target.book == nullptr) {
    fail("no epoch is open in this hook, so the value would be lost");
  }

  const bool is_training = log_target.place == Place::kTrainingBatch;
  const bool is_in_batch = log_target.place != Place::kEpochHook;
  const bool on_step = options.on_step.value_or(is_training);
  const LogStyle style{
      .on_step = on_step,
      .on_epoch = options.on_epoch.value_or(!is_training || !on_step),
      .reduce = options.reduce};
  if (!style.on_step && !style.on_epoch) {
    fail("on_step and on_epoch are both false");
  }
  if (style.on_step && !is_in_batch) {
    fail("on_step only works in a step or in a batch's hooks");
  }
  if (options.weight &&
      (!std::isfinite(*options.weight) || *options.weight < 0)) {
    fail(fmt::format("the weight is {}, expected a finite number of at least 0",
                     *options.weight));
  }

  if (options.prog_bar) {
    progress_bar_names_.insert(std::string(name) + log_target.book->suffix());
  }
  log_target.book->add(
      name, std::move(reading), style,
      is_in_batch ? options.weight : options.weight.value_or(1));
}

void RunState::log_image(std::string_view name, const at::Tensor& image) {
  const bool is_image =
      image.defined() && image.numel() > 0 &&
      (image.dim() == 2 || (image.dim() == 3 && image.size(0) <= 4));
  if (!is_image) {
    throw Error(fmt::format(
        "log_image(\"{}\"): the image is {}, expected [H, W] or [C, H, W] with "
        "1 to 4 channels",
        name, describe(image)));
  }
  if (group().rank() == 0 && !sanity_checking()) {
    call(&Hooks::on_log_image, log_step(), name, image.detach());
  }
}

void RunState::log_histogram(std::string_view name, const at::Tensor& values) {
  if (!values.defined()) {
    throw Error(
        fmt::format("log_histogram(\"{}\"): the tensor is undefined", name));
  }
  if (group().rank() == 0 && !sanity_checking()) {
    call(&Hooks::on_log_histogram, log_step(), name, values.detach());
  }
}

void RunState::request_checkpoint(const fs::path& path) {
  if (stage_ != Stage::kFit) {
    throw Error(
        "request_checkpoint: only a fit can be saved. Use levin::save_weights");
  }
  checkpoint_requests_.insert(fs::absolute(path));
}

void RunState::agree() {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> passed =
      now - std::exchange(last_agreement_, now);

  // Each of these is pooled by its maximum.
  std::array<double, 4> votes = {
      passed.count(), wants_stop_ ? 1.0 : 0.0,
      settings.handles_signals ? static_cast<double>(SignalWatch::received())
                               : 0.0,
      static_cast<double>(checkpoint_requests_.size())};
  if (group().size() > 1) {
    group().all_reduce(
        at::from_blob(votes.data(), {std::ssize(votes)}, at::kDouble),
        Reduction::kMax);
  }
  const auto [seconds, stop, signal, requests] = votes;

  progress.seconds += seconds;
  verdict = {.is_stop_requested =
                 stop != 0 ||
                 progress.seconds >= settings.max_seconds.value_or(INFINITY),
             .signal = static_cast<int>(signal)};

  if (requests > 0 && group().size() > 1) {
    std::string own;
    for (const auto& path : checkpoint_requests_) {
      own += path.string() + '\0';
    }
    for (const auto& theirs : group().all_gather(own)) {
      std::istringstream paths(theirs);
      for (std::string path; std::getline(paths, path, '\0');) {
        checkpoint_requests_.insert(path);
      }
    }
  }
}

std::set<fs::path> RunState::take_checkpoint_requests() {
  return std::exchange(checkpoint_requests_, {});
}

bool RunState::should_stop() const {
  const bool may_stop_early = progress.epoch >= settings.min_epochs &&
                              progress.global_step >= settings.min_steps;
  const bool is_over =
      verdict.signal != 0 ||
      (settings.max_steps && progress.global_step >= *settings.max_steps) ||
      (planned_epochs && progress.epoch >= *planned_epochs) ||
      (verdict.is_stop_requested && may_stop_early);
  return is_over && progress.batches_in_window == 0;
}

Optimizer RunState::optimizer_from_config() {
  has_used_config_optimizer = true;
  return {config()["optimizer"], context.parameters()};
}

std::string RunState::config_json() const {
  // Options::with would drop the defaults. Only top-level keys have this
  // indent.
  constexpr std::string_view kKey = "\n  \"seed\": ";
  std::string json = config().to_json();
  const size_t start = json.find(kKey) + kKey.size();
  const size_t end = json.find_first_of(",\n", start);
  json.replace(start, end - start, std::to_string(context.data().host->seed));
  return json;
}

void RunState::save_results(StateDict& state) const {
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

void RunState::load_results(const StateDict& state) {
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
