#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <levin/app/lr_sweep.h>
#include <levin/core/tensors.h>
#include <levin/io/line_chart.h>
#include <levin/support/file.h>
#include <levin/train/weights.h>

namespace levin {
namespace {

/// The first averages cover few batches, so their slope is noise.
constexpr size_t kUnsettledSteps = 10;

std::optional<size_t> steepest_fall(const std::vector<double>& losses) {
  std::optional<size_t> steepest;
  double largest_fall = 0;
  for (size_t i = kUnsettledSteps; i + 1 < losses.size(); ++i) {
    const double fall = losses[i - 1] - losses[i + 1];
    if (fall > largest_fall) {
      largest_fall = fall;
      steepest = i;
    }
  }
  return steepest;
}

}  // namespace

std::optional<double> LrFinderResult::suggestion() const {
  const auto index = steepest_fall(losses);
  return index ? std::optional(lrs.at(*index)) : std::nullopt;
}

void LrFinderResult::write_svg(const std::filesystem::path& path) const {
  detail::ChartPanel panel{
      .title = "loss", .x_label = "learning rate", .has_exponents = true};
  for (size_t i = 0; i < lrs.size(); ++i) {
    panel.curves["moving average"].push_back(
        {.x = std::log10(lrs[i]), .y = losses.at(i)});
  }
  if (const auto index = steepest_fall(losses)) {
    panel.curves[fmt::format("steepest at {:.3g}", lrs.at(*index))] = {
        panel.curves["moving average"].at(*index)};
  }

  detail::make_folders(path.parent_path());
  detail::write_file(path, detail::draw_chart({panel}));
}

namespace detail {

LrSweep::LrSweep(const LrFinderOptions& options) : options_(options) {
  const bool has_range = options.min_lr > 0 &&
                         options.min_lr < options.max_lr &&
                         std::isfinite(options.max_lr);
  if (!has_range || options.steps < 2) {
    throw Error(fmt::format(
        "find_lr: expected 0 < min_lr < max_lr and at least 2 steps, found {}, "
        "{} and {}",
        options.min_lr, options.max_lr, options.steps));
  }
}

Environment LrSweep::environment_from(Environment fit) const {
  RunConfig& config = fit.config;
  config.loggers.clear();
  config.metrics.clear();
  config.checkpoint_folders.clear();
  std::erase_if(config.callbacks, [](const PluginSpec& callback) {
    return callback.name == "model_checkpoint" ||
           callback.name == "early_stopping" || callback.name == "ema";
  });

  config.lr_scheduler.reset();
  for (OptimizerEntry& entry : config.optimizers) {
    entry.lr_scheduler.reset();
  }

  TrainerConfig& trainer = config.trainer;
  trainer.max_steps = options_.steps;
  trainer.max_epochs = options_.steps;
  trainer.has_limit = true;
  trainer.min_epochs = trainer.min_steps = 0;
  trainer.handle_signals = false;
  trainer.resume = {};
  trainer.logger.clear();
  trainer.enable_checkpointing = false;
  trainer.enable_progress_bar = trainer.enable_model_summary = false;

  // The sweep is meant to diverge.
  trainer.check_finite = false;
  return fit;
}

double LrSweep::lr_at(int64_t step) const {
  return options_.min_lr *
         std::pow(options_.max_lr / options_.min_lr,
                  static_cast<double>(step) /
                      static_cast<double>(options_.steps - 1));
}

void LrSweep::setup(Run& run) {
  for (const auto& weight : run.weights()) {
    weights_before_.set(weight.key(), weight->detach().cpu().clone());
  }
}

void LrSweep::on_train_batch_start(Run& run, const Batch& /*batch*/) {
  step_ = run.global_step();
  for (Optimizer& optimizer : run.optimizers()) {
    for (size_t group = 0; group < optimizer.group_count(); ++group) {
      optimizer.set_lr(lr_at(step_), group);
    }
  }
}

void LrSweep::on_train_batch_end(Run& run, const Step& step,
                                 const Batch& batch) {
  if (run.report().total().defined()) {
    const double weight = step.weight.value_or(batch.size());
    loss_sum_ += weight * run.report().loss_total();
    weight_sum_ += weight;
  }
  if (run.global_step() == step_) {
    return;  // the accumulation window is still open
  }

  const at::Tensor sums = tensor_of_numbers(
      {std::exchange(loss_sum_, 0), std::exchange(weight_sum_, 0)});
  run.group().all_reduce(sums);
  if (value_of(sums[1]) == 0) {
    return;
  }

  constexpr double kDecay = 0.98;
  const double loss = value_of(sums[0]) / value_of(sums[1]);
  moving_average_ = std::lerp(loss, moving_average_, kDecay);
  const double unbiased =
      moving_average_ /
      (1 - std::pow(kDecay, static_cast<double>(curve_.losses.size() + 1)));
  if (!std::isfinite(unbiased)) {
    run.request_stop();
    return;
  }

  curve_.lrs.push_back(lr_at(step_));
  curve_.losses.push_back(unbiased);

  // Measured from the lowest loss, the rule also holds for negative ones.
  const double lowest = std::ranges::min(curve_.losses);
  if (curve_.losses.size() > kUnsettledSteps &&
      unbiased - lowest >
          (options_.early_stop_threshold - 1) * std::abs(lowest)) {
    run.request_stop();
  }
}

void LrSweep::teardown(Run& run) {
  assign_weights(run.weights(), weights_before_);
}

void LrSweep::on_exception(Run& run, const std::exception& /*error*/) {
  teardown(run);
}

}  // namespace detail
}  // namespace levin
