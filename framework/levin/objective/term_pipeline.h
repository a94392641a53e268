#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <levin/loader/plugin_instance.h>
#include <levin/objective/real_rows.h>
#include <levin/objective/report_data.h>
#include <levin/objective/term_config.h>
#include <levin/objective/term_listener.h>
#include <levin/plugin/objective.h>
#include <levin/plugin/supervised_loss.h>

namespace levin::detail {

/// Computes total = Step::loss + sum of weight * term. Its methods are those of
/// levin::Objective, which wraps it.
class TermPipeline {
 public:
  /// The listener may be null.
  TermPipeline(const std::vector<TermConfig>& terms, const Context& context,
               const ObjectiveOptions& options, TermListener* listener);

  /// The supervised losses alone, for validating and testing. It shares their
  /// plugins, calls no hook, and lets a value that is not finite pass.
  TermPipeline for_evaluation() const;

  bool empty() const { return terms_.empty(); }
  size_t supervised_count() const;
  std::vector<PluginInstance> instances() const;

  void prepare(Batch& batch) const;
  Report compute(const Batch& batch, const Step& step) const;

  /// The same for a batch that has been computed already, so the losses do not
  /// train what they own again.
  Report recompute(const Batch& batch, const Step& step) const;
  void sit_out() const;

  void save(StateDict& state) const;
  void load(const StateDict& state) const;

  /// Saves the state that may differ between ranks. What a loss trains is the
  /// same on all of them, but a regularizer may remember its rank's batches.
  void save_regularizers(StateDict& state) const;

 private:
  struct WeightedTerm {
    bool is_loss;
    bool is_supervised;
    WeightSchedule weight;
    int64_t every_n_steps;
    PluginInstance instance;

    bool is_due() const;
  };

  Report total_of(const Batch& batch, const Step& step, bool updates) const;
  void check_finite(const at::Tensor& scalar, std::string_view complaint,
                    const Context& context) const;
  void add_supervised(const RealRows& real, ReportData& report) const;
  void finish(const std::shared_ptr<TermData>& record,
              ReportData& report) const;
  void add_terms(const RealRows& real, const Batch& extras, bool updates,
                 ReportData& report) const;
  std::shared_ptr<TermData> start(const WeightedTerm& term) const;
  void update(const WeightedTerm& term, const RealRows& real,
              const Batch& extras, TermData& record) const;
  void evaluate(const WeightedTerm& term, const RealRows& real,
                TermData& record) const;
  at::Tensor grad_norm(const at::Tensor& value, const RealRows& real) const;

  /// Runs some of a term's code, times it, and reports what it throws.
  void run_timed(const WeightedTerm& term, TermData& record,
                 c10::function_ref<void()> action) const;

  Context context_;
  ObjectiveOptions options_;
  TermListener* listener_;
  bool checks_finite_ = true;
  /// The supervised losses come first, and the regularizers last.
  std::vector<WeightedTerm> terms_;
};

}  // namespace levin::detail
