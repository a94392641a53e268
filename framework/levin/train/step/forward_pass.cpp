#include <fmt/format.h>

#include <levin/objective/real_rows.h>
#include <levin/train/step/forward_pass.h>

namespace levin::detail {

Step ForwardPass::run(const StepMethod& method, const Batch& batch) const {
  if (batch.size() == 0) {
    return {};
  }

  const auto place = [&] {
    return fmt::format("{}, batch {} of epoch {}", method.name,
                       cursor_.batch_index, progress_.epoch);
  };
  try {
    const PrecisionGuard precision(placement_);
    Step step = (model_.*method.function)(batch);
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
