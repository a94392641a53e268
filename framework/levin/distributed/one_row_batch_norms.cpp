#include <algorithm>
#include <utility>

#include <torch/nn/modules/batchnorm.h>

#include <levin/distributed/one_row_batch_norms.h>
#include <levin/support/modules.h>

namespace levin::detail {

template <typename Norm>
void OneRowBatchNorms::add_if(torch::nn::Module& module) {
  auto* norm = dynamic_cast<Norm*>(&module);
  if (norm == nullptr) {
    return;
  }

  // A layer without running statistics does not count, so it is lent a counter.
  // The operator knows it by the statistics that it still lacks.
  if (!norm->options.track_running_stats() && !norm->running_mean.defined()) {
    undo_.emplace_back([norm, momentum = norm->options.momentum()] {
      norm->options.track_running_stats(false).momentum(momentum);
      norm->num_batches_tracked.reset();
    });
    norm->options.track_running_stats(true).momentum(0);
    norm->num_batches_tracked = at::zeros({}, at::kLong);
  }
  layers_.push_back({.module = norm, .counter = norm->num_batches_tracked});
}

OneRowBatchNorms::OneRowBatchNorms(torch::nn::Module& module) {
  for (const Submodule& inner : submodules_of(module)) {
    add_if<torch::nn::BatchNorm1dImpl>(*inner.module);
    add_if<torch::nn::BatchNorm2dImpl>(*inner.module);
    add_if<torch::nn::BatchNorm3dImpl>(*inner.module);
  }
}

OneRowBatchNorms::~OneRowBatchNorms() {
  end_call();
  for (const auto& undo : undo_) {
    undo();
  }
}

void OneRowBatchNorms::begin_call_if_counter(const at::Tensor& tensor) {
  const auto layer = std::ranges::find_if(
      layers_, [&](const Layer& one) { return one.counter.is_same(tensor); });
  if (layer != layers_.end() && layer->module->is_training()) {
    end_call();
    in_call_ = layer->module;
    in_call_->eval();
  }
}

bool OneRowBatchNorms::end_call() {
  torch::nn::Module* layer = std::exchange(in_call_, nullptr);
  if (layer != nullptr) {
    layer->train();
  }
  return layer != nullptr;
}

}  // namespace levin::detail
