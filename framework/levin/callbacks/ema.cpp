#include <map>
#include <set>

#include <ATen/ops/_foreach_copy.h>
#include <ATen/ops/_foreach_lerp.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/flatten_dense_tensors.h>
#include <ATen/ops/unflatten_dense_tensors.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>

#include <levin/callbacks/builtin.h>
#include <levin/core/tensors.h>
#include <levin/optim/resized_rows.h>
#include <levin/plugin/extensions.h>
#include <levin/support/modules.h>

namespace levin::detail {
namespace {

bool can_average(const at::Tensor& weight) {
  return weight.layout() == at::kStrided &&
         (weight.is_floating_point() || weight.is_complex());
}

/// At least float32. A 16-bit average would round its small updates away.
at::ScalarType average_type(const at::Tensor& weight) {
  const bool is_narrow = weight.is_floating_point() && weight.itemsize() < 4;
  return is_narrow ? at::kFloat : weight.scalar_type();
}

at::Tensor start_average(const at::Tensor& weight) {
  return weight.detach().to(average_type(weight), /*non_blocking=*/false,
                            /*copy=*/true);
}

/// The program may have changed the weight with set_data().
bool fits(const at::Tensor& average, const at::Tensor& weight) {
  return average.sizes() == weight.sizes() &&
         average.device() == weight.device() &&
         average.scalar_type() == average_type(weight);
}

/// Weights of one type, and their averages. The calls that a group makes do not
/// depend on its size.
struct AverageGroup {
  std::vector<at::Tensor> averages;
  std::vector<at::Tensor> weights;

  /// Replaces 16-bit weights by copies in the type of their averages.
  void widen_weights() {
    if (weights.front().scalar_type() == averages.front().scalar_type()) {
      return;
    }
    std::vector<at::Tensor> wide;
    wide.reserve(averages.size());
    for (const at::Tensor& average : averages) {
      wide.push_back(at::empty_like(average));
    }
    at::_foreach_copy_(wide, weights);
    weights = std::move(wide);
  }

  /// Interpolating from or to an infinity gives NaN.
  void restart_where_not_finite() const {
    const at::Tensor all = at::flatten_dense_tensors(averages);
    const at::Tensor mended =
        at::where(all.isfinite(), all, at::flatten_dense_tensors(weights));
    at::_foreach_copy_(averages, at::unflatten_dense_tensors(mended, averages));
  }
};

class Ema final : public Extended<Callback, ResizeHook> {
 public:
  static constexpr std::string_view name() { return "ema"; }
  static constexpr std::string_view help() {
    return "Keeps a moving average of the weights, evaluates with it, and "
           "leaves it in the model when the fit ends.";
  }

  static OptionTable option_table() {
    return {{"decay", "number", "0.999",
             "The share of the old average in the new."},
            {"update_every_n_steps", "integer", "1", "In optimizer steps."},
            {"update_starting_at_step", "integer", "0",
             "Steps to leave out at the start."},
            {"use_buffers", "boolean", "true",
             "Whether to average floating-point buffers."}};
  }

  explicit Ema(const Options& options)
      : decay_(options.get("decay", 0.999, Range::between(0, 1))),
        period_(options.get<int64_t>("update_every_n_steps", 1,
                                     Range::at_least(1))),
        start_(options.get<int64_t>("update_starting_at_step", 0,
                                    Range::at_least(0))),
        uses_buffers_(options.get("use_buffers", true)) {}

  void setup(Run& run) override {
    const NamedTensors parameters = parameters_of(run.module());
    weights_.clear();
    for (const auto& item :
         without_repeats(uses_buffers_ ? run.weights() : parameters)) {
      if (!can_average(item.value())) {
        continue;
      }
      weights_.insert(item.key(), item.value());
      if (!parameters.contains(item.key()) ||
          !item->isfinite().all().item<bool>()) {
        may_be_infinite_.insert(item.key());
      }
    }
  }

  void on_train_batch_end(Run& run, const Step& /*step*/,
                          const Batch& /*batch*/) override {
    update_average(run);
  }

  // If a stream ends partway through an accumulation window, the last optimizer
  // step comes after on_train_batch_end.
  void on_train_epoch_end(Run& run) override { update_average(run); }

  void on_validation_start(Run& run) override {
    update_average(run);
    use_averages();
  }

  void on_validation_end(Run& /*run*/) override { use_trained(); }
  void on_test_start(Run& /*run*/) override { use_averages(); }
  void on_test_end(Run& /*run*/) override { use_trained(); }
  void on_predict_start(Run& /*run*/) override { use_averages(); }
  void on_predict_end(Run& /*run*/) override { use_trained(); }

  void on_exception(Run& /*run*/, const std::exception& /*error*/) override {
    use_trained();
  }

  void on_train_end(Run& /*run*/) override { use_averages(); }

  void on_resize(Run& /*run*/, const at::Tensor& weight,
                 const at::Tensor& from) override {
    for (auto& average : averages_) {
      if (weights_[average.key()].is_same(weight)) {
        average.value() =
            resized_rows(average.value(), from, start_average(weight));
      }
    }
  }

  void save(StateDict& state) const override {
    state.set_integer("seen_step", seen_step_);
    for (const auto& average : averages_) {
      if (fits(average.value(), weights_[average.key()])) {
        state.set("average/" + average.key(), average.value());
      }
    }
  }

  void load(const StateDict& state) override {
    seen_step_ = state.integer("seen_step");
    averages_.clear();
    for (const auto& weight : weights_) {
      if (const auto name = "average/" + weight.key(); state.contains(name)) {
        state.copy_to(name, averages_.insert(weight.key(),
                                             start_average(weight.value())));
      }
    }
  }

 private:
  void update_average(const Run& run) {
    const int64_t step = run.global_step();
    if (step <= seen_step_) {
      return;
    }
    const int64_t before = std::exchange(seen_step_, step);
    if (step <= start_ || step / period_ == before / period_) {
      return;
    }

    // The average starts from the weights at its first update, so it never
    // includes the untrained ones.
    const c10::NoGradGuard no_grad;
    std::map<std::pair<at::ScalarType, bool>, AverageGroup> groups;
    for (const auto& weight : weights_) {
      at::Tensor* average = averages_.find(weight.key());
      if (average == nullptr) {
        averages_.insert(weight.key(), start_average(weight.value()));
        continue;
      }
      if (!fits(*average, weight.value())) {
        *average = start_average(weight.value());
        continue;
      }
      AverageGroup& group = groups[{
          weight->scalar_type(),
          !weight->requires_grad() || may_be_infinite_.contains(weight.key())}];
      group.averages.push_back(*average);
      group.weights.push_back(weight.value());
    }

    for (auto& [kind, group] : groups) {
      group.widen_weights();
      at::_foreach_lerp_(group.averages, group.weights, 1 - decay_);
      if (kind.second) {
        group.restart_where_not_finite();
      }
    }
  }

  /// Before the first update there are no averages, and the model stays as it
  /// is.
  void use_averages() {
    const c10::NoGradGuard no_grad;
    for (const auto& average : averages_) {
      const at::Tensor& weight = weights_[average.key()];
      if (fits(average.value(), weight)) {
        trained_.insert(average.key(), weight.clone());
        weight.copy_(average.value());
      }
    }
  }

  void use_trained() {
    const c10::NoGradGuard no_grad;
    for (const auto& trained : trained_) {
      weights_[trained.key()].copy_(trained.value());
    }
    trained_.clear();
  }

  double decay_;
  int64_t period_;
  int64_t start_;
  bool uses_buffers_;

  NamedTensors weights_;
  NamedTensors averages_;
  int64_t seen_step_ = 0;

  /// The trained weights, while the model holds the averages.
  NamedTensors trained_;

  /// Buffers, such as an attention mask, and parameters that start so.
  std::set<std::string> may_be_infinite_;
};

}  // namespace

void add_ema(Registry& registry) {
  registry.add<Ema>();
}

}  // namespace levin::detail
