#include <fmt/format.h>
#include <torch/nn/modules/linear.h>

#include <levin/graph/fixed_size_loader.h>
#include <levin/graph/graph_loader.h>
#include <levin/parity/harness.h>
#include <levin/parity/random_graphs.h>
#include <levin/support/text.h>
#include <levin/train/module.h>

namespace levin {
namespace {

class LinearTowardsOnes final : public Module {
 public:
  LinearTowardsOnes(int64_t width, MaskedLossFunction loss)
      : linear_(register_module("linear", torch::nn::Linear(width, 2 * width))),
        loss_(std::move(loss)) {}

  Step training_step(const Batch& batch) override {
    const auto output = linear_(batch["x"]);
    const auto mask =
        batch.contains("nodes_mask") ? batch["nodes_mask"] : at::Tensor();
    return {.loss = loss_(output, at::ones_like(output), mask),
            .output = output,
            .mask = mask};
  }

 private:
  torch::nn::Linear linear_;
  MaskedLossFunction loss_;
};

class ConvTowardsOnes final : public Module {
 public:
  ConvTowardsOnes(detail::BoundLayer conv, const ConvHarnessOptions& options)
      : conv_(std::move(conv)), loss_(options.loss) {
    register_module("conv", conv_.module);
    if (options.post_proc) {
      post_proc_ = options.post_proc();
    }
    if (post_proc_ && post_proc_->module) {
      register_module("post_proc", post_proc_->module);
    }
  }

  Step training_step(const Batch& batch) override {
    auto output = conv_.forward(batch);
    if (post_proc_) {
      output = post_proc_->forward(output);
    }
    const auto target = at::ones_like(output);
    return {
        .loss = loss_ ? loss_(output, target) : at::mse_loss(output, target),
        .output = output};
  }

 private:
  detail::BoundLayer conv_;
  std::optional<AnyLayer> post_proc_;
  LossFunction loss_;
};

}  // namespace

void loss_harness(const LossFunction& loss,
                  const MaskedLossFunction& masked_loss, const Loader& regular,
                  const Loader& fixed_size, const LossHarnessOptions& options) {
  const NextBatch next_regular = regular.open({});
  const NextBatch next_fixed = fixed_size.open({});
  std::optional<Batch> batch = next_regular();
  if (!batch || options.num_steps < 1) {
    throw Error(batch ? fmt::format("loss_harness: num_steps is {}, expected "
                                    "at least 1",
                                    options.num_steps)
                      : "loss_harness: the regular loader is empty");
  }

  const int64_t width = (*batch)["x"].size(-1);
  const auto model_with = [width](const MaskedLossFunction& own) {
    return [=] { return std::make_shared<LinearTowardsOnes>(width, own); };
  };
  TrainingStepper stepper(
      model_with([&](const at::Tensor& output, const at::Tensor& target,
                     const at::Tensor&) { return loss(output, target); }),
      model_with(masked_loss),
      {.reference = options.reference,
       .candidate = options.candidate,
       .rtol = options.rtol,
       .atol = options.atol});

  for (int64_t step = 0; batch && step < options.num_steps;
       ++step, batch = next_regular()) {
    const std::optional<Batch> padded = next_fixed();
    if (!padded || padded->size() != batch->size()) {
      throw Error(fmt::format(
          "loss_harness: batch {} of the fixed-size loader has {} graphs, "
          "expected {} as in the regular one",
          step, padded ? padded->size() : 0, batch->size()));
    }
    stepper.run(1, *batch, *padded);
  }
}

void loss_harness(const LossFunction& loss,
                  const MaskedLossFunction& masked_loss,
                  const LossHarnessOptions& options) {
  std::vector<Graph> graphs;
  for (const int64_t nodes : {8, 6, 10, 7}) {
    graphs.push_back(random_graph(
        {.num_nodes = nodes, .num_channels = 10, .seed = graphs.size()}));
  }
  const GraphDataset dataset(graphs);
  loss_harness(
      loss, masked_loss, GraphLoader(dataset),
      FixedSizeLoader(dataset,
                      {.fixed_size_options = FixedSizeOptions{.num_nodes = 12},
                       .fixed_size_strategy = FixedSizeStrategy::kStreamPack}),
      options);
}

void detail::run_conv_harness(const std::function<BoundLayer()>& make,
                              const Batch& batch,
                              const ConvHarnessOptions& options) {
  TrainingStepper stepper(
      [&] { return std::make_shared<ConvTowardsOnes>(make(), options); },
      {.reference = options.reference,
       .candidate = options.candidate,
       .rtol = options.rtol,
       .atol = options.atol,
       .enable_fp_exception = options.enable_fp_exception});
  if (options.training) {
    stepper.run(options.num_steps, batch);
  } else {
    stepper.run_inference(batch);
  }
}

at::Tensor detail::output_of_type(const NodeDict& outputs,
                                  const std::string& type) {
  if (const auto found = outputs.find(type); found != outputs.end()) {
    return found->second;
  }
  Names types;
  for (const auto& entry : outputs) {
    types.push_back(entry.first);
  }
  throw Error("hetero_conv_harness: the output has " +
              no_such("node type", type, types));
}

}  // namespace levin
