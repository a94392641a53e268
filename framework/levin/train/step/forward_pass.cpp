#include <fmt/format.h>

#include <levin/objective/real_rows.h>
#include <levin/train/step/forward_pass.h>

namespace levin::detail {

Step ForwardPass::run(const StepMethod& method, const Batch& batch) const {
  return weighed(method, batch, [&] { return call(method, batch); });
}

Step ForwardPass::evaluate(const StepMethod& method, const Batch& batch) const {
  return weighed(method, batch, [&] {
    Batch own = batch;
    return compiler_.run(
        {.name = method.name, .step = cursor_.batch_index}, own,
        [&](const Batch& fields) { return call(method, fields); });
  });
}

Step ForwardPass::call(const StepMethod& method, const Batch& batch) const {
  const PrecisionGuard precision(placement_);
  return (model_.*method.function)(batch);
}

Step ForwardPass::weighed(const StepMethod& method, const Batch& batch,
                          c10::function_ref<Step()> compute) const {
  if (batch.size() == 0) {
    return {};
  }

  const auto place = [&] {
    return fmt::format("{}, batch {} of epoch {}", method.name,
                       cursor_.batch_index, progress_.epoch);
  };
  try {
    Step step = compute();
    step.weight = checked_weight(step, batch);
    return step;
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place(), error.what()));
  } catch (c10::Error& error) {
    // It keeps its type, which the program may be catching.
    error.add_context("in " + place());
    throw;
  }
}

}  // namespace levin::detail
