#pragma once

#include <memory>

#include <levin/core/api.h>
#include <levin/plugin/context.h>
#include <levin/plugin/report.h>

namespace levin {

struct ObjectiveOptions {
  /// Costs one more backward pass to the output for each term.
  bool track_grad_norms = false;
};

/// The pipeline of terms: total = Step::loss + sum of weight * value.
class LEVIN_API Objective {
 public:
  /// Makes the terms that `config` lists under "losses" and "regularizers".
  Objective(const Options& config, const Context& context,
            const ObjectiveOptions& options = {});
  Objective(Objective&& other) noexcept;
  Objective& operator=(Objective&& other) noexcept;
  ~Objective();

  bool empty() const;

  /// Call before the forward pass.
  void prepare(Batch& batch);

  /// Lets each Loss train what it owns, then computes the terms in list order.
  /// A value that is not a finite scalar is an Error.
  Report compute(const Batch& batch, const Step& step);

  /// Call instead of compute() on a rank that has no data for this batch.
  void sit_out();

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
