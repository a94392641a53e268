#include <algorithm>
#include <map>

#include <levin/callbacks/builtin.h>
#include <levin/core/pattern.h>
#include <levin/models/layers.h>
#include <levin/support/modules.h>
#include <levin/support/name_patterns.h>

namespace levin::detail {
namespace {

/// What is frozen follows from the epoch and the step, so there is no state to
/// save.
class Freeze final : public Callback {
 public:
  static constexpr std::string_view name() { return "freeze"; }

  static constexpr std::string_view help() {
    return "Freezes and unfreezes parameters by name, from the start or on a "
           "schedule.";
  }

  static OptionTable option_table() {
    return {{"freeze", "patterns", "null", "What is frozen from the start."},
            {"unfreeze", "patterns", "null", "What is then unfrozen again."},
            {"schedule", "list", "[]",
             R"(Later changes, such as {"epoch": 2, "unfreeze": "layer4.*"}. )"
             R"(Each has an "epoch" or a "step".)"},
            {"train_batch_norm", "boolean", "false",
             "Whether a frozen batch norm goes on using and updating the "
             "statistics of the batches."}};
  }

  explicit Freeze(const Options& options)
      : trains_batch_norm_(options.get("train_batch_norm", false)) {
    add_changes(options, 0, 0);
    for (const Options& entry : options["schedule"].items()) {
      const auto epoch = entry.find<int64_t>("epoch", Range::at_least(0));
      const auto step = entry.find<int64_t>("step", Range::at_least(0));
      const bool has_changes =
          add_changes(entry, epoch.value_or(0), step.value_or(0));

      entry.reject_unknown_keys();
      if (epoch.has_value() == step.has_value() || !has_changes) {
        entry.fail(
            R"(expected either "epoch" or "step", and "freeze" or "unfreeze")");
      }
      check_order(entry);
    }

    if (changes_.empty()) {
      options.reject_unknown_keys();
      options.fail(R"(expected "freeze", "unfreeze" or "schedule")");
    }
  }

  void on_fit_start(Run& run) override {
    find_weights(run);
    find_batch_norms(run);
    warn_of_idle_adapters(run);
    apply(run.current_epoch(), run.global_step());
  }

  void on_train_batch_start(Run& run, const Batch& /*batch*/) override {
    apply(run.current_epoch(), run.global_step());
  }

  void on_fit_end(Run& /*run*/) override { apply(-1, -1); }

 private:
  struct Change {
    int64_t epoch;
    int64_t step;
    Options patterns;
    bool freezes;
  };

  struct Weight {
    at::Tensor tensor;
    bool is_parameter;
    bool was_frozen;
    std::vector<const Change*> changes{};

    bool is_frozen(int64_t epoch, int64_t step) const {
      bool frozen = was_frozen;
      for (const Change* change : changes) {
        if (change->epoch <= epoch && change->step <= step) {
          frozen = change->freezes;
        }
      }
      return frozen;
    }
  };

  struct BatchNorm {
    Submodule layer;
    const Weight* weight;
  };

  bool add_changes(const Options& entry, int64_t epoch, int64_t step) {
    const size_t before = changes_.size();
    for (const std::string_view key : {"freeze", "unfreeze"}) {
      if (entry[key].has_value()) {
        changes_.push_back({.epoch = epoch,
                            .step = step,
                            .patterns = entry[key],
                            .freezes = key == "freeze"});
      }
    }
    return changes_.size() > before;
  }

  /// Later entries win, so one that is due sooner would hide those before it.
  void check_order(const Options& entry) const {
    const Change& last = changes_.back();
    for (const Change& earlier : changes_) {
      if ((last.step == 0 && earlier.epoch > last.epoch) ||
          (last.epoch == 0 && earlier.step > last.step)) {
        entry.fail("is due before an earlier entry. List them in order");
      }
    }
  }

  /// A tied weight has one entry, whichever of its names a pattern matches.
  void find_weights(Run& run) {
    const NamedTensors parameters = parameters_of(run.module());
    const NamedTensors all = run.weights();

    weights_.clear();
    for (const Change& change : changes_) {
      for (const auto& item : select_by_name(all, change.patterns)) {
        const bool is_parameter = parameters.contains(item.key());
        const Weight found{
            .tensor = item.value(),
            .is_parameter = is_parameter,
            .was_frozen = is_parameter && !item->requires_grad()};
        weights_.try_emplace(item->unsafeGetTensorImpl(), found)
            .first->second.changes.push_back(&change);
      }
    }
  }

  /// A layer with running statistics goes with its weight, if it has one.
  void find_batch_norms(Run& run) {
    batch_norms_.clear();
    if (trains_batch_norm_) {
      return;
    }

    const NamedTensors all = run.weights();
    for (const Submodule& layer : submodules_of(run.module())) {
      const std::string prefix = layer.name.empty() ? "" : layer.name + ".";
      const at::Tensor* mean = all.find(prefix + "running_mean");
      if (mean == nullptr || !layer.is_training) {
        continue;
      }

      const at::Tensor* weight = all.find(prefix + "weight");
      const auto found = weights_.find(
          (weight != nullptr ? weight : mean)->unsafeGetTensorImpl());
      if (found != weights_.end()) {
        batch_norms_.push_back({.layer = layer, .weight = &found->second});
      }
    }
  }

  /// A pattern such as "*" also takes in LoRA's adapters.
  void warn_of_idle_adapters(Run& run) const {
    bool has_adapters = false;
    for (const auto& parameter : parameters_of(run.module())) {
      if (!matches(parameter.key(), kLoraFactors)) {
        continue;
      }
      const auto found = weights_.find(parameter->unsafeGetTensorImpl());
      if (found == weights_.end() || !found->second.is_frozen(0, 0) ||
          !found->second.changes.back()->freezes) {
        return;
      }
      has_adapters = true;
    }
    if (has_adapters && run.group().rank() == 0) {
      warn(
          R"(freeze: every LoRA adapter is frozen, so none is trained. Add "*.lora_*" to "unfreeze")");
    }
  }

  /// With -1, it puts everything back as the fit found it.
  void apply(int64_t epoch, int64_t step) {
    for (const auto& [identity, weight] : weights_) {
      const at::Tensor& tensor = weight.tensor;
      if (weight.is_parameter &&
          (tensor.is_floating_point() || tensor.is_complex())) {
        tensor.set_requires_grad(!weight.is_frozen(epoch, step));
      }
    }

    // A program that owns its loop may have called train() in the meantime.
    for (BatchNorm& norm : batch_norms_) {
      norm.layer.is_training = step < 0 || !norm.weight->is_frozen(epoch, step);
      set_modes({norm.layer});
    }
  }

  bool trains_batch_norm_;
  std::vector<Change> changes_;
  std::map<const c10::TensorImpl*, Weight> weights_;
  std::vector<BatchNorm> batch_norms_;
};

}  // namespace

void add_freeze(Registry& registry) {
  registry.add<Freeze>();
}

}  // namespace levin::detail
