#include <algorithm>
#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/view_as_real.h>

#include "gradients.h"
#include "line_search.h"

namespace optimizers {
namespace {

double number(const at::Tensor& scalar) {
  return scalar.item<double>();
}

double largest_size(const at::Tensor& vector) {
  return vector.numel() == 0 ? 0 : number(vector.abs().max());
}

at::Tensor as_real(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

/// The loss as a function of all parameters, laid end to end in one vector.
class FlatProblem {
 public:
  FlatProblem(levin::Update& update, bool maximize)
      : update_(update), maximize_(maximize) {}

  int64_t evaluations() const { return evaluations_; }

  /// The loss and the gradient of the latest evaluation.
  Probe latest() const {
    if (!update_.loss().defined()) {
      throw levin::Error("the closure must return the loss");
    }
    Tensors parts;
    for (const at::Tensor& gradient : update_.gradients()) {
      parts.push_back(as_real(gradient).flatten());
    }
    const double loss = number(update_.loss());
    const at::Tensor gradient = at::cat(parts);
    return {.loss = maximize_ ? -loss : loss,
            .gradient = maximize_ ? gradient.neg() : gradient};
  }

  Probe evaluate() {
    update_.evaluate();
    ++evaluations_;
    return latest();
  }

  void move(const at::Tensor& direction, double distance) const {
    int64_t start = 0;
    for (const at::Tensor& parameter : update_.parameters()) {
      const at::Tensor weight = as_real(parameter);
      weight.add_(direction.narrow(0, start, weight.numel()).view_as(weight),
                  distance);
      start += weight.numel();
    }
  }

  /// Evaluates at some distance, and leaves the parameters as they were.
  Probe probe(const at::Tensor& direction, double distance) {
    Tensors before;
    for (const at::Tensor& parameter : update_.parameters()) {
      before.push_back(parameter.clone());
    }
    move(direction, distance);
    Probe probe = evaluate();
    for (size_t i = 0; i < before.size(); ++i) {
      update_.parameters()[i].copy_(before[i]);
    }
    probe.distance = distance;
    probe.slope = number(probe.gradient.dot(direction));
    return probe;
  }

 private:
  levin::Update& update_;
  bool maximize_;
  int64_t evaluations_ = 1;
};

/// The latest steps, from which L-BFGS estimates the inverse Hessian. Its
/// tensors are never changed in place, so a copy is cheap.
struct History {
  struct Pair {
    at::Tensor step;
    at::Tensor gradient_change;
    double inverse_product;
  };

  std::vector<Pair> pairs;

  /// The estimate starts from the identity times this.
  double scale = 1;

  /// The latest step, and the gradient before it. Undefined at first.
  at::Tensor step;
  at::Tensor gradient;

  /// Learns from the gradient after the latest step, if that shows curvature.
  void add(const at::Tensor& new_gradient, int64_t capacity) {
    const at::Tensor change = new_gradient.sub(gradient);
    const double product = number(change.dot(step));
    if (product > 1e-10) {
      pairs.push_back({step, change, 1 / product});
      scale = product / number(change.dot(change));
    }
    while (std::ssize(pairs) > capacity) {
      pairs.erase(pairs.begin());
    }
  }

  /// Minus the estimate times a gradient, by the two-loop recursion.
  at::Tensor direction_for(const at::Tensor& new_gradient) const {
    at::Tensor direction = new_gradient.neg();
    std::vector<double> shares(pairs.size());
    for (size_t i = pairs.size(); i-- > 0;) {
      const Pair& pair = pairs[i];
      shares[i] = number(pair.step.dot(direction)) * pair.inverse_product;
      direction.add_(pair.gradient_change, -shares[i]);
    }
    direction.mul_(scale);
    for (size_t i = 0; i < pairs.size(); ++i) {
      const Pair& pair = pairs[i];
      const double excess =
          number(pair.gradient_change.dot(direction)) * pair.inverse_product;
      direction.add_(pair.step, shares[i] - excess);
    }
    return direction;
  }

  /// A copy with the device and type of `like`. It is empty if the number of
  /// weights has changed.
  History suited_to(const at::Tensor& like) const {
    if (!gradient.defined() || gradient.numel() != like.numel()) {
      return {};
    }
    History copy = *this;
    copy.step = step.to(like);
    copy.gradient = gradient.to(like);
    for (Pair& pair : copy.pairs) {
      pair.step = pair.step.to(like);
      pair.gradient_change = pair.gradient_change.to(like);
    }
    return copy;
  }
};

class LBFGS final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "lbfgs"; }
  static constexpr std::string_view help() {
    return "A quasi-Newton method, which evaluates each batch many times.";
  }

  static levin::OptionTable option_table() {
    return {
        {"lr", "number", "1",
         "The length of a step, or the first guess at it."},
        {"max_iter", "integer", "20", "The most iterations in a step."},
        {"max_eval", "integer", "",
         "The most evaluations in a step. Unset, 1.25 * max_iter."},
        {"tolerance_grad", "number", "1e-7",
         "A step ends once no gradient is larger."},
        {"tolerance_change", "number", "1e-9",
         "A step ends once the loss or the weights change by less."},
        {"history_size", "integer", "100", "How many iterations it remembers."},
        {"line_search_fn", "string", "",
         "strong_wolfe. Unset, there is no line search."},
        kMaximize};
  }

  explicit LBFGS(const levin::Options& options)
      : max_iterations_(options.get("max_iter", 20, kAtLeastOne)),
        max_evaluations_(options.find<int64_t>("max_eval", kAtLeastOne)
                             .value_or(max_iterations_ * 5 / 4)),
        least_gradient_(options.get("tolerance_grad", 1e-7, kNotNegative)),
        least_change_(options.get("tolerance_change", 1e-9, kNotNegative)),
        capacity_(options.get("history_size", 100, kAtLeastOne)),
        searches_(options.contains("line_search_fn")),
        maximize_(options.get("maximize", false)) {
    if (searches_) {
      options.choice("line_search_fn", {"strong_wolfe"});
    }
  }

  double default_lr() const override { return 1; }
  bool needs_closure() const override { return true; }

  void update(levin::Update& update) override {
    FlatProblem problem(update, maximize_);
    const Probe start = problem.latest();

    // It works on a copy, so that an evaluation which throws changes nothing.
    History history = history_.suited_to(start.gradient);
    iterate(problem, start, update.lr(), history);
    history_ = history;
  }

  void save(levin::StateDict& state) const override {
    if (!history_.gradient.defined()) {
      return;
    }
    state.set("step", history_.step);
    state.set("prev_flat_grad", history_.gradient);
    state.set_number("H_diag", history_.scale);
    for (size_t i = 0; i < history_.pairs.size(); ++i) {
      const std::string index = std::to_string(i);
      state.set("old_stps/" + index, history_.pairs[i].step);
      state.set("old_dirs/" + index, history_.pairs[i].gradient_change);
      state.set_number("ro/" + index, history_.pairs[i].inverse_product);
    }
  }

  void load(const levin::StateDict& state) override {
    history_ = {.pairs = {},
                .scale = state.number("H_diag"),
                .step = state.tensor("step").clone(),
                .gradient = state.tensor("prev_flat_grad").clone()};
    for (size_t i = 0; state.contains("ro/" + std::to_string(i)); ++i) {
      const std::string index = std::to_string(i);
      history_.pairs.push_back({state.tensor("old_stps/" + index).clone(),
                                state.tensor("old_dirs/" + index).clone(),
                                state.number("ro/" + index)});
    }
  }

 private:
  static constexpr auto kAtLeastOne = levin::Range::at_least(1);

  void iterate(FlatProblem& problem, Probe here, double lr,
               History& history) const {
    for (int64_t iteration = 1; largest_size(here.gradient) > least_gradient_;
         ++iteration) {
      // Without a history, nothing says yet how long a step should be.
      double distance = lr;
      if (history.gradient.defined()) {
        history.add(here.gradient, capacity_);
      } else {
        distance *= std::min(1.0, 1 / number(here.gradient.abs().sum()));
      }
      const at::Tensor direction = history.direction_for(here.gradient);
      history.gradient = here.gradient;
      history.step = direction.mul(distance);

      here.distance = 0;
      here.slope = number(here.gradient.dot(direction));
      if (here.slope > -least_change_) {
        return;
      }

      const double loss_before = here.loss;
      if (searches_) {
        here = search_line(problem, here, direction, distance);
        distance = here.distance;
        history.step = direction.mul(distance);
      }
      problem.move(direction, distance);
      if (iteration == max_iterations_) {
        return;
      }
      if (!searches_) {
        here = problem.evaluate();
      }
      if (problem.evaluations() >= max_evaluations_ ||
          largest_size(history.step) <= least_change_ ||
          std::abs(here.loss - loss_before) < least_change_) {
        return;
      }
    }
  }

  Probe search_line(FlatProblem& problem, const Probe& start,
                    const at::Tensor& direction, double guess) const {
    const auto probe = [&](double distance) {
      return problem.probe(direction, distance);
    };
    return strong_wolfe({.probe = probe,
                         .budget = max_evaluations_ - problem.evaluations(),
                         .shortest_interval = 1e-9 / largest_size(direction)},
                        start, guess);
  }

  int64_t max_iterations_;
  int64_t max_evaluations_;
  double least_gradient_;
  double least_change_;
  int64_t capacity_;
  bool searches_;
  bool maximize_;

  History history_;
};

}  // namespace
}  // namespace optimizers

using optimizers::LBFGS;
LEVIN_PLUGIN(LBFGS)
