// levin plugins check, for optimizers. They descend a quadratic bowl.
#include <map>

#include <ATen/Context.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/support/random.h>

#include "check.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

constexpr int kDescentSteps = 8;

/// The weights, as one float64 matrix. It is large enough that Levin updates
/// its larger part and its smaller part in separate calls.
at::Tensor starting_weights() {
  return at::randn({132, 64}, detail::make_generator(1), at::kDouble).mul(3);
}

/// A new optimizer, over a matrix that is cut into parameters by rows.
class Descent {
 public:
  explicit Descent(const Candidate& candidate,
                   const at::Tensor& start = starting_weights(),
                   at::IntArrayRef rows = {129, 3})
      : parameters(cut(start, rows)),
        optimizer(candidate.registry().create_optimizer(candidate.spec(),
                                                        parameters)) {}

  at::Tensor weights() const { return joined().detach(); }
  double loss() const { return detail::value_of(loss_at(weights())); }

  at::Tensor gradients() const {
    std::vector<at::Tensor> parts;
    for (const auto& parameter : parameters) {
      parts.push_back(parameter->grad());
    }
    return at::cat(parts);
  }

  /// A checkpoint holds the global generator, so each step has its own seed.
  Descent& run(int first = 0, int last = kDescentSteps) {
    for (int step = first; step < last; ++step) {
      at::manual_seed(step);
      optimizer.step([&] {
        optimizer.zero_grad();
        at::Tensor loss = loss_at(joined());
        loss.backward();
        given_gradients = gradients();
        return loss;
      });
    }
    return *this;
  }

  NamedTensors parameters;
  Optimizer optimizer;

  /// As the closure last left them.
  at::Tensor given_gradients;

 private:
  static NamedTensors cut(const at::Tensor& matrix, at::IntArrayRef rows) {
    NamedTensors parts;
    for (const at::Tensor& part : matrix.split_with_sizes(rows)) {
      parts.insert(fmt::format("{}.weight", parts.size()),
                   part.clone().requires_grad_());
    }
    return parts;
  }

  /// The bowl is steeper in some directions than in others.
  static at::Tensor loss_at(const at::Tensor& weights) {
    const at::Tensor steepness = starting_weights().cos().add(1.1).div(8);
    return weights.square().mul(steepness).sum();
  }

  at::Tensor joined() const { return at::cat(parameters.values()); }
};

/// The Update of a step whose gradient has overflowed. On the CPU, Levin itself
/// would not call the rule for it.
class SkippedUpdate final : public Update {
 public:
  explicit SkippedUpdate(const UpdateRule& rule) {
    for (const auto& item : rule.initial_state(weights_.front())) {
      state_[item.key()] = {item.value()};
    }
  }

  const std::vector<at::Tensor>& parameters() const override {
    return weights_;
  }
  const std::vector<at::Tensor>& gradients() const override {
    return gradients_;
  }
  const std::vector<at::Tensor>& state(std::string_view name) const override {
    return state_.at(std::string(name));
  }
  double lr() const override { return 0.1; }
  bool is_first(size_t /*index*/) override { return false; }
  const at::Tensor& skip() const override { return skip_; }
  const at::Tensor& loss() const override { return loss_; }
  void evaluate() override {}

 private:
  std::vector<at::Tensor> weights_ = {starting_weights()};
  std::vector<at::Tensor> gradients_ = {starting_weights().div(0)};
  std::map<std::string, std::vector<at::Tensor>> state_;
  at::Tensor skip_ = at::scalar_tensor(1, at::kFloat);
  at::Tensor loss_;
};

void check_descends(const Candidate& candidate) {
  Descent descent(candidate);
  const double before = descent.loss();
  const double after = descent.run().loss();
  const bool rises = options_of(candidate.arguments).get("maximize", false);
  if (!(rises ? after > before : after < before)) {
    throw Error(fmt::format("in {} steps it went from {:.9g} to {:.9g}",
                            kDescentSteps, before, after));
  }
}

void check_follows_lr(const Candidate& candidate) {
  Descent slower(candidate);
  slower.optimizer.set_lr(slower.optimizer.lr() / 2);
  if (is_same(slower.run().weights(), Descent(candidate).run().weights())) {
    throw Error("half the rate gave the same weights. Use update.lr()");
  }
}

void check_keeps_gradients(const Candidate& candidate) {
  Descent descent(candidate);
  for (int step = 0; step < kDescentSteps; ++step) {
    descent.run(step, step + 1);
    if (!is_same(descent.gradients(), descent.given_gradients)) {
      throw Error(fmt::format("it changed them in step {}", step));
    }
  }
}

void check_resumes_descent(const Candidate& candidate) {
  constexpr int kPause = 3;
  Descent original(candidate);
  StateDict state;
  original.run(0, kPause).optimizer.save(state);

  Descent restored(candidate, original.weights());
  restored.optimizer.load(deep_copy(state));
  if (!is_same(original.run(kPause).weights(),
               restored.run(kPause).weights())) {
    throw Error(
        "a loaded instance went on differently. Keep all state in what "
        "initial_state() makes, or override save() and load()");
  }
}

void check_is_elementwise(const Candidate& candidate) {
  Descent whole(candidate, starting_weights(), {132});
  Descent in_parts(candidate, starting_weights(), {1, 129, 2});
  if (!whole.run().weights().allclose(in_parts.run().weights(), 1e-10, 1e-10)) {
    throw Error(
        "the same weights, cut into three parameters, moved differently. "
        "is_elementwise() must be false");
  }
}

void check_obeys_skip(UpdateRule& rule) {
  const c10::NoGradGuard no_grad;
  SkippedUpdate update(rule);
  const NamedTensors before = rule.initial_state(starting_weights());
  rule.update(update);

  if (!is_same(update.parameters().front(), starting_weights())) {
    throw Error("it changed a parameter");
  }
  for (const auto& item : before) {
    if (!is_same(item.value(), update.state(item.key()).front())) {
      throw Error(fmt::format("it changed the state \"{}\"", item.key()));
    }
  }
}

}  // namespace

bool check_optimizer(const Candidate& candidate) {
  const auto holds = [&](std::string_view claim, auto check) {
    return passes(claim, [&] { check(candidate); });
  };
  if (!holds("it lowers a quadratic loss", check_descends)) {
    return false;
  }
  bool all = holds("it follows the learning rate", check_follows_lr);
  all &= holds("it leaves the gradients untouched", check_keeps_gradients);
  all &= holds("its state survives a save and a load", check_resumes_descent);

  const Options options = options_of(candidate.arguments);
  options.contains("lr");  // Levin reads it for the plugin
  const auto rule = std::static_pointer_cast<UpdateRule>(
      detail::construct(candidate.factory, options, stock_context(candidate)));
  if (rule->is_elementwise()) {
    all &= holds("it is elementwise, as it says", check_is_elementwise);
  }
  if (rule->handles_skip()) {
    all &= passes("a skipped step changes nothing",
                  [&] { check_obeys_skip(*rule); });
  }
  return all;
}

}  // namespace levin::tool
