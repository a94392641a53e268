// Elastic weight consolidation (Kirkpatrick et al., 2017). Several tasks share
// one anchor, as in its online form (Schwarz et al., 2018).
#include <deque>

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/module.h>

#include <levin/plugin.h>

namespace {

/// Sets eval mode. The result puts back each submodule's own mode.
auto evaluating(torch::nn::Module& root) {
  std::vector<std::pair<torch::nn::Module*, bool>> modes = {
      {&root, root.is_training()}};
  for (const auto& module : root.modules(/*include_self=*/false)) {
    modes.emplace_back(module.get(), module->is_training());
  }

  root.eval();
  return c10::make_scope_exit([modes] {
    for (const auto& [module, is_training] : modes) {
      module->train(is_training);
    }
  });
}

class Ewc final : public levin::Extended<levin::Regularizer, levin::Hooks,
                                         levin::ResizeHook> {
 public:
  static constexpr std::string_view name() { return "ewc"; }
  static constexpr std::string_view help() {
    return "Holds the weights near those at the end of the last task, each as "
           "firmly as it mattered there.";
  }

  static levin::OptionTable option_table() {
    return {{"task_epochs", "integer", "",
             "A task ends once in this many epochs. Unset, it ends with the "
             "fit's last epoch."},
            {"function", "string", R"("forward")",
             "What the module offers to compute its output."},
            {"input_field", "string", R"("x")",
             "The field that the function is given."},
            {"likelihood", "string", R"("categorical")",
             "categorical for logits, or gaussian for regression."},
            {"class_dim", "integer", "-1",
             "The dimension of classes in the logits."},
            {"target_field", "string", "",
             "With class numbers in this field, the empirical Fisher is taken, "
             "which is cheaper."},
            {"steps", "integer", "8",
             "The Fisher weights come from the samples of a task's last so "
             "many steps."},
            {"decay", "number", "1",
             "What earlier tasks' Fisher weights are multiplied by."},
            {"parameters", "string or list", "",
             "Name patterns such as *.weight. Unset, all of them."}};
  }

  Ewc(const levin::Options& options, const levin::Context& context)
      : task_epochs_(
            options.find<int64_t>("task_epochs", levin::Range::at_least(1))),
        function_(context.function(options.get("function", "forward"))),
        input_field_(options.get("input_field", "x")),
        is_categorical_(
            options.choice("likelihood", {"categorical", "gaussian"}) ==
            "categorical"),
        class_dim_(options.get<int64_t>("class_dim", -1)),
        target_field_(options.find<std::string>("target_field")),
        steps_(options.get<int64_t>("steps", 8, levin::Range::at_least(1))),
        decay_(options.get("decay", 1.0, levin::Range::between(0, 1))),
        parameters_(options["parameters"].has_value()
                        ? levin::select_by_name(context.parameters(),
                                                options["parameters"])
                        : context.parameters()),
        options_(context.tensor_options()) {
    if (target_field_ && !is_categorical_) {
      options["target_field"].fail(R"(needs "likelihood": "categorical")");
    }
  }

  levin::Term compute(const levin::Batch& /*data*/,
                      const at::Tensor& /*output*/,
                      const levin::Context& /*context*/) override {
    at::Tensor penalty = at::zeros({}, options_);
    for (size_t i = 0; i < anchors_.size(); ++i) {
      penalty = penalty.add(
          parameters_[i]->sub(anchors_[i]).square().mul(fisher_[i]).sum(), 0.5);
    }
    return {.value = penalty};
  }

  void on_train_start(levin::Run& run) override {
    if (!task_epochs_ && !run.max_epochs()) {
      throw levin::Error(
          "it cannot tell when a task ends. Set its task_epochs, or "
          "trainer.max_epochs");
    }
  }

  void on_train_batch_start(levin::Run& run,
                            const levin::Batch& /*batch*/) override {
    step_ = run.global_step();
  }

  void on_train_batch_end(levin::Run& run, const levin::Step& /*step*/,
                          const levin::Batch& batch) override {
    while (!kept_.empty() && kept_.front().step <= step_ - steps_) {
      kept_.pop_front();
    }

    // The program may fill the same tensors again. Padding comes last.
    const auto copy_of = [&](const std::string& field) {
      return batch[field].detach().slice(0, 0, batch.size()).clone();
    };
    if (ends_task(run) && batch.size() > 0) {
      kept_.push_back(
          {.step = step_,
           .inputs = copy_of(input_field_),
           .labels = target_field_ ? copy_of(*target_field_) : at::Tensor()});
    }
  }

  void on_train_epoch_end(levin::Run& run) override {
    if (ends_task(run)) {
      consolidate(run);
    }
  }

  // Nothing holds a new row.
  void on_resize(levin::Run& /*run*/, const at::Tensor& weight,
                 const at::Tensor& from) override {
    for (size_t i = 0; i < anchors_.size(); ++i) {
      if (parameters_[i]->is_same(weight)) {
        anchors_[i] = levin::rows_after_resize(anchors_[i], from,
                                               weight.detach().clone());
        fisher_[i] =
            levin::rows_after_resize(fisher_[i], from, at::zeros_like(weight));
      }
    }
  }

  void save(levin::StateDict& state) const override {
    for (size_t i = 0; i < anchors_.size(); ++i) {
      state.set("anchor/" + parameters_[i].key(), anchors_[i]);
      state.set("fisher/" + parameters_[i].key(), fisher_[i]);
    }

    state.set_integer("batches", std::ssize(kept_));
    for (size_t i = 0; i < kept_.size(); ++i) {
      state.set_integer(c10::str("batch/", i, "/step"), kept_[i].step);
      state.set(c10::str("batch/", i, "/inputs"), kept_[i].inputs);
      if (target_field_) {
        state.set(c10::str("batch/", i, "/labels"), kept_[i].labels);
      }
    }
  }

  void load(const levin::StateDict& state) override {
    anchors_.clear();
    fisher_.clear();
    if (!state.under("anchor/").empty()) {
      for (const auto& parameter : parameters_) {
        state.copy_to("anchor/" + parameter.key(),
                      anchors_.emplace_back(at::zeros_like(*parameter)));
        state.copy_to("fisher/" + parameter.key(),
                      fisher_.emplace_back(at::zeros_like(*parameter)));
      }
    }

    kept_.clear();
    for (int64_t i = 0; i < state.integer("batches"); ++i) {
      const levin::StateDict batch = state.under(c10::str("batch/", i, "/"));
      const auto placed = [&](const char* name) {
        return batch.tensor(name).to(options_.device());
      };
      kept_.push_back(
          {.step = batch.integer("step"),
           .inputs = placed("inputs"),
           .labels = target_field_ ? placed("labels") : at::Tensor()});
    }
  }

 private:
  struct Samples {
    int64_t step;
    at::Tensor inputs;
    at::Tensor labels;
  };

  bool ends_task(const levin::Run& run) const {
    const int64_t epochs = run.current_epoch() + 1;
    return task_epochs_ ? epochs % *task_epochs_ == 0
                        : epochs == run.max_epochs();
  }

  /// With the classes last. A single logit stands for two classes.
  at::Tensor log_probabilities(const at::Tensor& output) const {
    const at::Tensor logits = output.dim() < 2 ? output.reshape({1, 1})
                                               : output.movedim(class_dim_, -1);
    return (logits.size(-1) == 1 ? at::cat({at::zeros_like(logits), logits}, -1)
                                 : logits)
        .log_softmax(-1);
  }

  /// Adds one sample's squared gradients of the log-likelihood to `sums`.
  void add_sample(const at::Tensor& input, const at::Tensor& label,
                  const std::vector<at::Tensor>& sums) const {
    std::vector<at::Tensor> trained;
    std::vector<at::Tensor> their_sums;
    for (size_t i = 0; i < sums.size(); ++i) {
      if (parameters_[i]->requires_grad()) {
        trained.push_back(*parameters_[i]);
        their_sums.push_back(sums[i]);
      }
    }
    if (trained.empty()) {
      return;
    }
    const auto add = [&](const at::Tensor& score, const at::Tensor& share) {
      const auto gradients =
          torch::autograd::grad({score}, trained, {}, /*retain_graph=*/true,
                                /*create_graph=*/false, /*allow_unused=*/true);
      for (size_t i = 0; i < gradients.size(); ++i) {
        if (gradients[i].defined()) {
          their_sums[i].add_(gradients[i].to_dense().square().mul(share));
        }
      }
    };

    const c10::AutoGradMode with_gradients(true);
    const at::Tensor output = function_(input);
    const at::Tensor scores =
        is_categorical_ ? log_probabilities(output) : output;
    const at::Tensor one = scores.new_ones({});
    if (label.defined()) {
      // A label that is no class, such as -100, is one to ignore.
      const at::Tensor rows = scores.flatten(0, -2);
      const at::Tensor classes = label.reshape({rows.size(0), 1}).to(at::kLong);
      const at::Tensor safe = classes.clamp(0, rows.size(1) - 1);
      add(rows.gather(1, safe).masked_fill(safe.ne(classes), 0).sum(), one);
      return;
    }
    for (const at::Tensor& score : scores.flatten().unbind()) {
      add(score, is_categorical_ ? score.detach().exp() : one);
    }
  }

  void consolidate(levin::Run& run) {
    const c10::NoGradGuard no_grad;
    const auto restore_modes = evaluating(run.module());

    std::vector<at::Tensor> sums;
    for (const auto& parameter : parameters_) {
      sums.push_back(at::zeros_like(*parameter));
    }
    const at::Tensor count = at::zeros({}, at::kDouble);
    for (const auto& [step, inputs, labels] : std::exchange(kept_, {})) {
      for (int64_t i = 0; i < inputs.size(0); ++i) {
        add_sample(inputs.narrow(0, i, 1),
                   labels.defined() ? labels[i] : labels, sums);
      }
      count.add_(inputs.size(0));
    }

    run.group().all_reduce(count);
    anchors_.clear();
    for (size_t i = 0; i < sums.size(); ++i) {
      run.group().all_reduce(sums[i]);
      sums[i].div_(std::max(count.item<double>(), 1.0));
      if (!fisher_.empty()) {
        sums[i].add_(fisher_[i], decay_);
      }
      anchors_.push_back(parameters_[i]->clone());
    }
    fisher_ = std::move(sums);
  }

  std::optional<int64_t> task_epochs_;
  levin::Function function_;
  std::string input_field_;
  bool is_categorical_;
  int64_t class_dim_;
  std::optional<std::string> target_field_;
  int64_t steps_;
  double decay_;
  levin::NamedTensors parameters_;
  at::TensorOptions options_;

  /// By parameter. Both are empty until the first task has ended.
  std::vector<at::Tensor> anchors_;
  std::vector<at::Tensor> fisher_;

  int64_t step_ = 0;
  std::deque<Samples> kept_;
};

}  // namespace

LEVIN_PLUGIN(Ewc)
