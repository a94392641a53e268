#include "adversarial.h"

#include <optional>

#include <c10/core/GradMode.h>

#include <levin/operators.h>

#include "criteria.h"
#include "mlp.h"

namespace {

using adversarial::Role;
using adversarial::Tensors;

/// Turns off requires_grad for a network's parameters, and restores each
/// parameter's flag when it is destroyed.
class FreezeGuard {
 public:
  explicit FreezeGuard(const levin::Network& network) {
    for (const auto& parameter : network.parameters) {
      if (parameter->requires_grad()) {
        frozen_.push_back(parameter->requires_grad_(false));
      }
    }
  }

  FreezeGuard(const FreezeGuard&) = delete;
  FreezeGuard& operator=(const FreezeGuard&) = delete;

  ~FreezeGuard() {
    for (const auto& parameter : frozen_) {
      parameter.requires_grad_(true);
    }
  }

 private:
  Tensors frozen_;
};

levin::Network take_adversary(const levin::Options& spec,
                              const levin::Context& context) {
  auto network = spec.type() == levin::Options::Type::kObject
                     ? adversarial::make_mlp(spec, context)
                     : context.network(spec.as<std::string>());
  context.claim(network);
  return network;
}

levin::Options optimizer_spec(const levin::Options& options) {
  if (options.contains("optimizers")) {
    if (options.contains("optimizer")) {
      options["optimizers"].fail(
          R"(cannot stand beside "optimizer". Move that into the list)");
    }
    return options["optimizers"];
  }
  for (const auto& group : options["optimizer"]["groups"].items()) {
    if (group.contains("lr_scheduler")) {
      group["lr_scheduler"].fail(
          "would be ignored, since nothing steps an adversary's scheduler");
    }
  }
  return options["optimizer"];
}

class Adversarial final : public levin::AdversarialLoss {
 public:
  static constexpr std::string_view name() { return "adversarial"; }
  static constexpr std::string_view help() {
    return "Trains an adversary to tell the output from real samples, and "
           "scores the output by it.";
  }

  static levin::OptionTable option_table() {
    return {{"adversary", "string or object", "",
             "A submodule that the module offers, or an MLP: {\"name\": "
             "\"mlp\", \"options\": {in_features, hidden, negative_slope, "
             "condition_classes}}. "
             "Required."},
            {"optimizer", "object", "",
             "The adversary's, written as the config's own. Unset, Adam."},
            {"optimizers", "list", "",
             "Several in its place, written as the config's own list."},
            {"real_field", "string", R"("x")",
             "The batch field with the real samples."},
            {"condition_field", "string", "",
             "A field that the adversary gets as its second argument."},
            {"loss", "string", R"("bce")",
             "bce, mse, hinge, hinge2 or wasserstein."},
            {"high_means", "string", R"("fake")",
             "fake or real: what a high logit says."},
            {"normalize", "boolean", "true",
             "Whether to average over sub-discriminators, or to sum."},
            {"feature_matching", "number", "0",
             "The weight of feature matching in the generator's loss."},
            {"feature_loss", "string", R"("l1")", "l1 or mse."},
            {"normalize_features", "boolean", "true",
             "Whether to average over layers, or to sum."},
            {"adversary_steps", "integer", "1",
             "Steps of the adversary for each batch."},
            {"split_batch", "boolean", "false",
             "Gives each of those steps its own part of the batch."},
            {"regularizers", "list", "",
             "Terms on the adversary's loss. They see its logits for the real "
             "samples as the output, the fields real and fake, its parameters, "
             "and the function adversary."}};
  }

  static constexpr std::string_view example_options() {
    return R"({"adversary": {"name": "mlp", "options": {"in_features": 5}},
               "regularizers": [{"name": "gradient_penalty"}]})";
  }

  Adversarial(const levin::Options& options, const levin::Context& context)
      : context_(context),
        adversary_(take_adversary(options["adversary"], context)),
        optimizer_(optimizer_spec(options), adversary_.parameters),
        criteria_(options),
        real_field_(options.get("real_field", "x")),
        condition_field_(options.find<std::string>("condition_field")),
        feature_weight_(
            options.get("feature_matching", 0.0, levin::Range::at_least(0))),
        steps_(options.get<int64_t>("adversary_steps", 1,
                                    levin::Range::at_least(1))),
        splits_batch_(options.get("split_batch", false)),
        penalties_(options, nested_context()) {}

  at::Tensor train_adv(const at::Tensor& fake, const at::Tensor& real,
                       const at::Tensor& condition) override {
    levin::Batch data = {{"real", real.detach()}, {"fake", fake.detach()}};
    return train(data, condition,
                 real.dim() == 0 ? 1 : static_cast<double>(real.size(0)))
        .report.total()
        .detach();
  }

  levin::Term forward(const at::Tensor& fake, const at::Tensor& real,
                      const at::Tensor& condition) override {
    const FreezeGuard frozen(adversary_);
    const auto on_fake = adversary_.forward(fake, condition);
    const auto loss = criteria_.loss(on_fake.outputs, Role::kGenerator);
    if (feature_weight_ == 0) {
      return {.value = loss};
    }

    if (!real.defined()) {
      throw levin::Error("feature matching needs the real samples");
    }
    const auto gap = criteria_.feature_loss(
        on_fake.features, adversary_.forward(real, condition).features);
    return {.value = loss + (feature_weight_ * gap),
            .metrics = {{"generator_loss", loss}, {"feature_matching", gap}}};
  }

  void set_criterion(Criterion criterion) override {
    criteria_.replace_with(std::move(criterion));
  }
  const levin::Network& adversary() const override { return adversary_; }
  levin::Optimizer& optimizer() override { return optimizer_; }

  levin::Scalars update(const levin::Batch& data, const at::Tensor& output,
                        const levin::Context& context) override {
    if (!output.defined()) {
      throw levin::Error(
          "the step has no output; return the generated samples in "
          "Step::output");
    }
    levin::Batch samples = data;
    samples.set("real", data[real_field_].detach());
    samples.set("fake", output);

    levin::Scalars metrics;
    for (int64_t step = 0; step < steps_; ++step) {
      levin::Batch part = splits_batch_ ? part_of(samples, step) : samples;
      const auto share =
          static_cast<double>(part["fake"].numel()) /
          static_cast<double>(std::max<int64_t>(output.numel(), 1));
      if (share == 0) {
        join_step();
      } else {
        metrics = metrics_of(
            train(part, condition_in(part), share * context.step_weight()));
      }
    }
    return metrics;
  }

  void sit_out(const levin::Context& /*context*/) override {
    for (int64_t step = 0; step < steps_; ++step) {
      join_step();
    }
  }

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    return forward(output,
                   feature_weight_ == 0 ? at::Tensor() : data[real_field_],
                   condition_in(data));
  }

  void save(levin::StateDict& state) const override {
    for (const auto& weight : weights()) {
      state.set("adversary." + weight.key(), weight.value());
    }
    levin::StateDict optimizer;
    optimizer_.save(optimizer);
    state.insert("optimizer/", optimizer);

    levin::StateDict penalties;
    penalties_.save(penalties);
    state.insert("regularizers/", penalties);
  }

  void load(const levin::StateDict& state) override {
    const levin::StateDict optimizer = state.under("optimizer/");
    if (optimizer.empty()) {
      throw levin::Error(
          "the saved state has no \"optimizer\" for the adversary");
    }
    for (const auto& weight : weights()) {
      state.copy_to("adversary." + weight.key(), weight.value());
    }
    optimizer_.load(optimizer);
    penalties_.load(state.under("regularizers/"));
  }

 private:
  /// Offers nested terms the function "adversary", which sums the adversary's
  /// logits under the current condition. The gradient of that sum with respect
  /// to a sample is the gradient of that sample's own logits.
  levin::Context nested_context() {
    levin::Context nested = context_.nested("adversary", adversary_);
    nested.offer("adversary", [this](const at::Tensor& input) {
      Tensors sums = adversary_.forward(input, condition_).outputs;
      for (auto& logits : sums) {
        logits = logits.sum();
      }
      return criteria_.combined(sums);
    });
    return nested;
  }

  /// What a step of the adversary has minimized.
  struct Trained {
    at::Tensor loss;
    levin::Report report;
  };

  Trained train(levin::Batch& data, const at::Tensor& condition,
                double weight) {
    const c10::AutoGradMode with_gradients(true);
    condition_ = condition.defined() ? condition.detach() : condition;
    penalties_.prepare(data);

    Trained trained = evaluate(data, weight);
    context_.minimize(optimizer_, trained.report.total(), weight,
                      [&] { return evaluate(data, weight).report.total(); });
    condition_.reset();  // a step that keeps a tensor cannot be compiled
    return trained;
  }

  Trained evaluate(const levin::Batch& data, double weight) {
    // Fake and real samples get separate forward passes, so that batch
    // normalization never mixes their statistics.
    const auto on_fake = adversary_.forward(data["fake"], condition_).outputs;
    const auto on_real = adversary_.forward(data["real"], condition_).outputs;
    const auto loss = criteria_.loss(on_fake, Role::kAdversaryOnFake) +
                      criteria_.loss(on_real, Role::kAdversaryOnReal);
    return {
        .loss = loss,
        .report = penalties_.compute(
            data, {.loss = loss, .output = on_real.front(), .weight = weight})};
  }

  /// Takes part in a step for which only other ranks have data.
  void join_step() {
    penalties_.sit_out();
    context_.minimize(optimizer_, {}, 0);
  }

  /// Returns the slice of the batch for one adversary step. A field that does
  /// not have a row for each fake sample is passed on whole.
  levin::Batch part_of(const levin::Batch& samples, int64_t step) const {
    const int64_t rows = samples["fake"].size(0);
    levin::Batch part;
    for (const auto& [name, field] : samples.fields()) {
      const bool lines_up = field.dim() > 0 && field.size(0) == rows;
      part.set(name, lines_up ? field.slice(0, rows * step / steps_,
                                            rows * (step + 1) / steps_)
                              : field);
    }
    return part;
  }

  static levin::Scalars metrics_of(const Trained& trained) {
    levin::Scalars metrics = {{"adversary_loss", trained.loss.detach()}};
    for (const auto& term : trained.report.terms()) {
      metrics.emplace_back(term.label(), term.tensors().value.detach());
      for (const auto& [name, value] : term.tensors().metrics) {
        metrics.emplace_back(term.label() + "/" + name, value.detach());
      }
    }
    return metrics;
  }

  at::Tensor condition_in(const levin::Batch& data) const {
    return condition_field_ ? data[*condition_field_] : at::Tensor();
  }

  levin::NamedTensors weights() const {
    levin::NamedTensors weights = adversary_.parameters;
    weights.update(adversary_.buffers);
    return weights;
  }

  levin::Context context_;
  levin::Network adversary_;
  levin::Optimizer optimizer_;
  adversarial::Criteria criteria_;
  std::string real_field_;
  std::optional<std::string> condition_field_;
  double feature_weight_;
  int64_t steps_;
  bool splits_batch_;

  at::Tensor condition_;  // of the step in progress
  levin::Objective penalties_;
};

}  // namespace

LEVIN_PLUGIN(Adversarial)
