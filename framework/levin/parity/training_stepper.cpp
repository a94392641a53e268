#include <algorithm>
#include <chrono>

#include <fmt/format.h>
#include <torch/nn/module.h>

#include <levin/compile/compiler.h>
#include <levin/compile/host_calls.h>
#include <levin/core/tensors.h>
#include <levin/objective/real_rows.h>
#include <levin/optim/updater.h>
#include <levin/parity/training_stepper.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/process_settings.h>
#include <levin/runtime/steady_execution.h>
#include <levin/runtime/tuning.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/support/text.h>

namespace levin {
namespace detail {

/// One model on its back end.
class ParitySide {
 public:
  ParitySide(const ModelFactory& make, const ParityBackend& backend)
      : model_(make ? make() : nullptr),
        placement_{.device = backend.device,
                   .precision = {.storage_type = backend.dtype}},
        tuning_(backend.tuned ? TuningOptions::for_this_machine()
                              : TuningOptions{.enabled = false}),
        compiler_(
            {.mode =
                 backend.compiled ? CompileMode::kStrict : CompileMode::kOff,
             .device = backend.device,
             .declare = [this] { watch_gradients(parameters_of(module())); }}) {
    if (!model_) {
      throw Error("TrainingStepper: the factory gave no model");
    }
    if (backend.dtype && !at::isFloatingType(*backend.dtype)) {
      throw Error(fmt::format(
          "TrainingStepper: the dtype is {}, expected a floating-point type",
          c10::toString(*backend.dtype)));
    }
    move_module(module(), backend.device, backend.dtype);
    module().train();
  }

  Trainable& model() const { return *model_; }
  torch::nn::Module& module() const { return model_->as_module(); }
  Batch placed(const Batch& batch) const { return placement_.place(batch); }

  Step train(Batch batch, const Options& optimizer) {
    const Tuning::Scope tuned(tuning_);
    const SteadyExecution steady;
    if (!optimizer_) {
      optimizer_.emplace(optimizer, trained_parameters());
      // The comparison reports what is not finite, as its options say.
      const auto no_check =
          std::make_shared<FiniteCheck>(FiniteCheck::Mode::kOff);
      updater_.emplace(
          std::make_shared<GradientSync>(Group(), optimizer_->parameters()),
          UpdaterOptions{.finite = no_check});
    }
    Step step = compiler_.run(
        {.name = "training_step"}, batch,
        [&](const Batch& fields) { return compute_gradients(fields); });
    updater_->step(*optimizer_);
    return step;
  }

  Step infer(Batch batch) {
    const Tuning::Scope tuned(tuning_);
    const EvalModeGuard eval_mode(module());
    const at::NoGradGuard no_grad;
    return compiler_.run({.name = "inference"}, batch,
                         [&](const Batch& fields) { return forward(fields); });
  }

  double seconds_for(int64_t steps, const Batch& batch,
                     const Options& optimizer) {
    // Reading a loss waits for the device.
    value_of(train(batch, optimizer).loss);
    const auto start = std::chrono::steady_clock::now();
    for (int64_t step = 1; step < steps; ++step) {
      train(batch, optimizer);
    }
    value_of(train(batch, optimizer).loss);
    const auto end = std::chrono::steady_clock::now();
    return std::chrono::duration<double>(end - start).count();
  }

 private:
  Step compute_gradients(const Batch& batch) {
    updater_->begin_window(*optimizer_);

    Step step = forward(batch);
    if (!step.loss.defined() || step.loss.numel() != 1 ||
        !step.loss.requires_grad()) {
      throw Error(fmt::format(
          "TrainingStepper: Step::loss is {}, expected a scalar that depends "
          "on a parameter",
          describe(step.loss)));
    }
    updater_->accumulate(step.loss, /*weight=*/1, /*ends_window=*/true);
    // The output may be a view of a parameter, which is about to change.
    if (step.output.defined()) {
      step.output = step.output.detach().clone();
    }
    return step;
  }

  Step forward(const Batch& batch) const {
    const ProcessSettingsGuard types(
        {.default_type = placement_.precision.storage_type});
    return model_->training_step(batch);
  }

  NamedTensors trained_parameters() const {
    auto parameters = parameters_of(module());
    if (parameters.is_empty()) {
      throw Error(
          "TrainingStepper: the model has no parameters to train. "
          "run_inference needs none");
    }
    return parameters;
  }

  std::shared_ptr<Trainable> model_;
  Placement placement_;
  Tuning tuning_;
  Compiler compiler_;
  std::optional<Optimizer> optimizer_;
  std::optional<Updater> updater_;
};

}  // namespace detail

namespace {

using detail::ParitySide;

void copy_parity_weights(const NamedTensors& reference,
                         const NamedTensors& candidate) {
  const auto sorted_names = [](const NamedTensors& weights) {
    auto names = weights.keys();
    std::ranges::sort(names);
    return names;
  };
  if (sorted_names(reference) != sorted_names(candidate)) {
    throw Error(fmt::format(
        "TrainingStepper: the candidate has the weights {}, expected {}",
        detail::quoted_list(candidate.keys()),
        detail::quoted_list(reference.keys())));
  }

  const at::NoGradGuard no_grad;
  for (const auto& weight : reference) {
    const at::Tensor& copy = candidate[weight.key()];
    if (copy.is_same(*weight)) {
      throw Error(fmt::format(
          "TrainingStepper: both sides hold the same \"{}\", so they could "
          "never differ. The factory must make new layers on each call",
          weight.key()));
    }
    if (copy.sizes() != weight->sizes()) {
      throw Error(fmt::format(
          "TrainingStepper: the candidate's \"{}\" is {}, expected {}",
          weight.key(), detail::describe(copy), detail::describe(*weight)));
    }
    copy.copy_(*weight);
  }
}

at::Tensor gradient_or_zeros(const at::Tensor& parameter) {
  return parameter.grad().defined() ? parameter.grad()
                                    : at::zeros_like(parameter);
}

/// Unlike real_rows() it keeps a 16-bit type, which decides the tolerance.
at::Tensor real_output_of(const Step& step) {
  return step.output.defined()
             ? detail::real_rows({}, step).output.to(step.output.scalar_type())
             : at::Tensor();
}

void check_step_count(int64_t steps) {
  if (steps < 1) {
    throw Error(fmt::format("TrainingStepper: steps is {}, expected at least 1",
                            steps));
  }
}

}  // namespace

struct TrainingStepper::Data {
  Data(const ModelFactory& make_reference, const ModelFactory& make_candidate,
       const TrainingStepperOptions& options)
      : tolerance{.rtol = options.rtol,
                  .atol = options.atol,
                  .equal_nan = options.equal_nan},
        wants_finite(options.enable_fp_exception),
        optimizer(Options()
                      .with("name", options.optimizer)
                      .with("options.lr", fmt::to_string(options.lr))),
        reference(make_reference, options.reference),
        candidate(make_candidate, options.candidate) {
    detail::check_tolerance(tolerance);
    copy_parity_weights(detail::weights_of(reference.module()),
                        detail::weights_of(candidate.module()));
  }

  void compare(const at::Tensor& wanted, const at::Tensor& found,
               std::string_view when, std::string_view what) const {
    if (wants_finite) {
      detail::assert_finite(wanted,
                            fmt::format("{}: the reference's {}", when, what));
      detail::assert_finite(found,
                            fmt::format("{}: the candidate's {}", when, what));
    }
    assert_close(found, wanted, tolerance,
                 fmt::format("{}: the {}", when, what));
  }

  void compare_steps(const Step& wanted, const Step& found, bool has_own_batch,
                     std::string_view when) const {
    std::array outputs = {real_output_of(wanted), real_output_of(found)};
    if (has_own_batch && !wanted.mask.defined() && !found.mask.defined() &&
        std::ranges::all_of(outputs, [](const at::Tensor& output) {
          return output.defined() && output.dim() > 0;
        })) {
      const int64_t rows = std::min(outputs[0].size(0), outputs[1].size(0));
      outputs = {outputs[0].narrow(0, 0, rows), outputs[1].narrow(0, 0, rows)};
    }
    compare(outputs[0], outputs[1], when, "output");
    compare(wanted.loss, found.loss, when, "loss");
  }

  void compare_weights(std::string_view when) const {
    const auto parameters = detail::parameters_of(reference.module());
    const auto found = detail::weights_of(candidate.module());
    const auto named = [](std::string_view kind, const std::string& name) {
      return fmt::format("{} \"{}\"", kind, name);
    };

    for (const auto& item : parameters) {
      compare(gradient_or_zeros(*item), gradient_or_zeros(found[item.key()]),
              when, named("gradient of", item.key()));
    }
    for (const auto& item : parameters) {
      compare(*item, found[item.key()], when, named("parameter", item.key()));
    }
    for (const auto& item : detail::buffers_of(reference.module())) {
      compare(*item, found[item.key()], when, named("buffer", item.key()));
    }
  }

  /// Calls `step` for each side, from the same random state.
  template <typename Action>
  std::pair<Step, Step> on_both(const Batch& reference_batch,
                                const Batch& candidate_batch,
                                const Action& step) {
    Step wanted;
    {
      const detail::RandomStateGuard rewind;
      wanted = step(reference, reference.placed(reference_batch));
    }
    return {wanted, step(candidate, candidate.placed(candidate_batch))};
  }

  void run(int64_t steps, const Batch& reference_batch,
           const Batch& candidate_batch, bool has_own_batch) {
    check_step_count(steps);
    for (int64_t i = 0; i < steps; ++i) {
      const auto [wanted, found] =
          on_both(reference_batch, candidate_batch,
                  [&](ParitySide& side, const Batch& batch) {
                    return side.train(batch, optimizer);
                  });
      const auto when = fmt::format("step {}", steps_taken++);
      compare_steps(wanted, found, has_own_batch, when);
      compare_weights(when);
    }
  }

  void infer(const Batch& reference_batch, const Batch& candidate_batch,
             bool has_own_batch) {
    const auto [wanted, found] = on_both(
        reference_batch, candidate_batch,
        [](ParitySide& side, const Batch& batch) { return side.infer(batch); });
    if (!wanted.output.defined() && !wanted.loss.defined()) {
      throw Error(
          "TrainingStepper: the step has no output and no loss to compare");
    }
    compare_steps(wanted, found, has_own_batch, "inference");
  }

  Tolerance tolerance;
  bool wants_finite;
  Options optimizer;
  ParitySide reference;
  ParitySide candidate;
  int64_t steps_taken = 0;
};

TrainingStepper::TrainingStepper(const ModelFactory& make_model,
                                 const TrainingStepperOptions& options)
    : TrainingStepper(make_model, make_model, options) {}

TrainingStepper::TrainingStepper(const ModelFactory& make_reference,
                                 const ModelFactory& make_candidate,
                                 const TrainingStepperOptions& options)
    : data_(std::make_unique<Data>(make_reference, make_candidate, options)) {}

TrainingStepper::TrainingStepper(TrainingStepper&& other) noexcept = default;
TrainingStepper& TrainingStepper::operator=(TrainingStepper&& other) noexcept =
    default;
TrainingStepper::~TrainingStepper() = default;

void TrainingStepper::run(int64_t steps, const Batch& batch) {
  data_->run(steps, batch, batch, /*has_own_batch=*/false);
}

void TrainingStepper::run(int64_t steps, const Batch& reference_batch,
                          const Batch& candidate_batch) {
  data_->run(steps, reference_batch, candidate_batch, /*has_own_batch=*/true);
}

void TrainingStepper::run_inference(const Batch& batch) {
  data_->infer(batch, batch, /*has_own_batch=*/false);
}

void TrainingStepper::run_inference(const Batch& reference_batch,
                                    const Batch& candidate_batch) {
  data_->infer(reference_batch, candidate_batch, /*has_own_batch=*/true);
}

TrainingStepper::Timings TrainingStepper::benchmark(int64_t steps,
                                                    const Batch& batch) {
  check_step_count(steps);
  const auto time = [&](ParitySide& side) {
    const detail::RandomStateGuard rewind;
    return side.seconds_for(steps, side.placed(batch), data_->optimizer);
  };
  data_->steps_taken += steps + 1;
  return {.reference_seconds = time(data_->reference),
          .candidate_seconds = time(data_->candidate)};
}

Trainable& TrainingStepper::reference() const {
  return data_->reference.model();
}

Trainable& TrainingStepper::candidate() const {
  return data_->candidate.model();
}

}  // namespace levin
