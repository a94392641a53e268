#include <fmt/format.h>

#include <levin/distributed/sync_batch_norm.h>
#include <levin/objective/real_rows.h>
#include <levin/support/modules.h>
#include <levin/train/step/forward_pass.h>

namespace levin::detail {
namespace {

bool trains_batch_norm(torch::nn::Module& module) {
  return std::ranges::any_of(submodules_of(module), [](const Submodule& inner) {
    return inner.is_training &&
           inner.type.find("BatchNorm") != std::string::npos;
  });
}

}  // namespace

Step ForwardPass::run(const StepMethod& method, const Batch& batch) const {
  return weighed(method, batch, [&] { return call(method, batch); });
}

Step ForwardPass::evaluate(const StepMethod& method, const Batch& batch) const {
  return weighed(method, batch, [&] {
    Batch own = batch;
    return compiler_.run({.name = method.name, .step = cursor_.batch_index},
                         own, [&](const Batch& fields) {
                           const SyncBatchNorm synced(module());
                           Step step = call(method, fields);
                           end_shared_forward(/*may_be_alone=*/false);
                           return step;
                         });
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
    if (batch.size() == 1 && trains_batch_norm(module())) {
      error.add_context(
          "this process has a single sample of the batch, which batch norm "
          "cannot train on. Set drop_last, or on several ranks "
          "trainer.sync_batchnorm");
    }
    throw;
  }
}

}  // namespace levin::detail
