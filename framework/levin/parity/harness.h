// Ready-made parity tests. Each one throws a ParityError if it finds a
// difference.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <tuple>
#include <utility>

#include <levin/data/loader.h>
#include <levin/graph/graph.h>
#include <levin/graph/nn/any_layer.h>
#include <levin/parity/training_stepper.h>

namespace levin {

using LossFunction = std::function<at::Tensor(const at::Tensor& output,
                                              const at::Tensor& target)>;
using MaskedLossFunction =
    std::function<at::Tensor(const at::Tensor& output, const at::Tensor& target,
                             const at::Tensor& mask)>;

struct LossHarnessOptions {
  /// The most batches to train on, with one step for each.
  int64_t num_steps = 4;
  double rtol = 5e-4;
  double atol = 5e-4;
  ParityBackend reference{};
  ParityBackend candidate{.tuned = true};
};

/// Trains two copies of a Linear(F, 2F) to map "x" to ones, and compares them.
/// The reference uses `regular` and `loss`. The candidate uses `fixed_size` and
/// `masked_loss` with the "nodes_mask". The two loaders must give the same
/// graphs in each batch.
LEVIN_API void loss_harness(const LossFunction& loss,
                            const MaskedLossFunction& masked_loss,
                            const Loader& regular, const Loader& fixed_size,
                            const LossHarnessOptions& options = {});

/// Runs that test on 4 random graphs of about 8 nodes with 10 features. Each
/// batch holds one graph, and the fixed size is 12 nodes.
LEVIN_API void loss_harness(const LossFunction& loss,
                            const MaskedLossFunction& masked_loss,
                            const LossHarnessOptions& options = {});

struct ConvHarnessOptions {
  /// Creates a layer that is applied to the tested layer's output and is
  /// trained along with it.
  std::function<AnyLayer()> post_proc{};

  /// Defaults to the mean squared error. The target is all ones.
  LossFunction loss{};
  int64_t num_steps = 4;
  double rtol = 1e-4;
  double atol = 1e-5;

  /// If false, the harness compares one forward pass in eval mode instead.
  bool training = true;
  bool enable_fp_exception = true;
  ParityBackend reference{};
  ParityBackend candidate{.tuned = true};
};

struct HeteroConvHarnessOptions {
  LossFunction loss{};
  int64_t num_steps = 4;
  double rtol = 1e-2;
  double atol = 1e-3;
  bool enable_fp_exception = true;
  ParityBackend reference{};
  ParityBackend candidate{.tuned = true};
};

namespace detail {

/// A layer, and the way to apply it to a batch.
struct BoundLayer {
  std::shared_ptr<torch::nn::Module> module;
  std::function<at::Tensor(const Batch&)> forward;
};

LEVIN_API void run_conv_harness(const std::function<BoundLayer()>& make,
                                const Batch& batch,
                                const ConvHarnessOptions& options);

LEVIN_API at::Tensor output_of_type(const NodeDict& outputs,
                                    const std::string& type);

template <typename Impl>
std::shared_ptr<Impl> pointer_of(const torch::nn::ModuleHolder<Impl>& layer) {
  return layer.ptr();
}

template <typename Impl>
std::shared_ptr<Impl> pointer_of(std::shared_ptr<Impl> layer) {
  return layer;
}

template <typename Output>
at::Tensor first_tensor_of(const Output& output) {
  if constexpr (std::convertible_to<Output, at::Tensor>) {
    return output;
  } else {
    return std::get<0>(output);
  }
}

/// Calls forward(x, edges, attr) if there is an attr and the layer can take
/// one, and forward(x, edges) otherwise.
template <typename Layer, typename Nodes, typename Attr>
auto call_layer(Layer& layer, const Nodes& x, const Attr& edges,
                const Attr* attr) {
  if constexpr (requires { layer.forward(x, edges); }) {
    if constexpr (requires { layer.forward(x, edges, *attr); }) {
      if (attr != nullptr) {
        return layer.forward(x, edges, *attr);
      }
    }
    return layer.forward(x, edges);
  } else {
    return layer.forward(x, edges, attr != nullptr ? *attr : Attr());
  }
}

struct CallConv {
  auto operator()(auto& layer, const Batch& batch) const {
    return call_layer(
        layer, batch["x"], batch["edge_index"],
        batch.contains("edge_attr") ? &batch["edge_attr"] : nullptr);
  }
};

struct CallHeteroConv {
  NodeDict operator()(auto& layer, const Batch& batch) const {
    const EdgeDict attr = edge_dict(batch, "edge_attr");
    return call_layer(layer, node_dict(batch, "x"),
                      edge_dict(batch, "edge_index"),
                      attr.empty() ? nullptr : &attr);
  }
};

}  // namespace detail

/// Trains two layers from `make_conv` side by side towards an output of ones.
/// `call(layer, batch)` runs a layer, by default on "x", "edge_index" and any
/// "edge_attr". If it returns a tuple, the first item is taken as the output.
template <std::invocable Factory, typename Call = detail::CallConv>
void conv_harness(const Factory& make_conv, const Batch& batch,
                  const ConvHarnessOptions& options = {},
                  const Call& call = {}) {
  const auto make = [&]() -> detail::BoundLayer {
    const auto layer = detail::pointer_of(make_conv());
    return {layer, [layer, &call](const Batch& data) {
              return detail::first_tensor_of(call(*layer, data));
            }};
  };
  detail::run_conv_harness(make, batch, options);
}

/// Like conv_harness, for a layer or model that takes and returns a tensor for
/// each type. The loss is computed on the nodes of the type `output_key`.
template <std::invocable Factory, typename Call = detail::CallHeteroConv>
void hetero_conv_harness(const Factory& make_conv, const Batch& batch,
                         const std::string& output_key,
                         const HeteroConvHarnessOptions& options = {},
                         const Call& call = {}) {
  conv_harness(make_conv, batch,
               {.loss = options.loss,
                .num_steps = options.num_steps,
                .rtol = options.rtol,
                .atol = options.atol,
                .enable_fp_exception = options.enable_fp_exception,
                .reference = options.reference,
                .candidate = options.candidate},
               [&](auto& layer, const Batch& data) {
                 return detail::output_of_type(call(layer, data), output_key);
               });
}

}  // namespace levin
