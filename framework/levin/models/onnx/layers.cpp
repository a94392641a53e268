// Products, norms, attention and recurrent layers.
#include <cmath>
#include <numeric>

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

Wire product(const Call& call) {
  return call.graph("MatMul", {call.at(0).wire(), call.at(1).wire()});
}

/// beta * self + alpha * product. With a beta of 0, a NaN in self is ignored.
Wire product_with_term(const Call& call) {
  Graph& graph = call.graph;
  const auto weighted = [&](const Wire& wire, const char* factor) {
    return call[factor].number() == 1
               ? wire
               : graph("Mul", {wire, call[factor].wire(call.type())});
  };

  const Wire result = weighted(
      graph("MatMul", {call.at(1).wire(), call.at(2).wire()}), "alpha");
  return call["beta"].number() == 0
             ? result
             : graph("Add", {result, weighted(call.at(0).wire(), "beta")});
}

/// A norm's weight or bias, which may be absent.
Wire given_or(const Call& call, const char* name, double usual,
              const Sizes& sizes) {
  return call[name].is_given() ? call[name].wire(call.type())
                               : call.graph.expand(call.number(usual), sizes);
}

/// Applies a weight and a bias that have a number for each channel.
Wire with_affine(const Call& call, Wire x) {
  const Sizes sizes = call.sizes();
  Sizes shape(sizes.size() - 1, 1);
  shape.front() = sizes.at(1);

  for (const auto& [name, op] :
       {std::pair("weight", "Mul"), std::pair("bias", "Add")}) {
    if (call[name].is_given()) {
      x = call.graph(
          op, {x, call.graph.reshape(call[name].wire(call.type()), shape)});
    }
  }
  return x;
}

Wire standardized(const Call& call, const Wire& x, const Integers& axes) {
  Graph& graph = call.graph;
  const Wire along = graph.integers(axes);
  const Wire centred = graph("Sub", {x, graph("ReduceMean", {x, along})});
  const Wire variance =
      graph("ReduceMean", {graph("Mul", {centred, centred}), along});
  return graph(
      "Div",
      {centred,
       graph("Sqrt",
             {graph("Add", {variance, call["eps"].wire(call.type())})})});
}

Wire batch_norm(const Call& call) {
  const Wire x = call.at(0).wire();
  if (!call["training"].flag()) {
    const Sizes channels = {call.sizes().at(1)};
    return call.graph("BatchNormalization",
                      {x, given_or(call, "weight", 1, channels),
                       given_or(call, "bias", 0, channels),
                       call["running_mean"].wire(call.type()),
                       call["running_var"].wire(call.type())},
                      {{"epsilon", call["eps"].number()}});
  }
  if (call["running_mean"].is_given()) {
    throw Untranslatable{"that updates its statistics in eval mode"};
  }

  Integers axes(call.sizes().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, 1);
  return with_affine(call, standardized(call, x, axes));
}

Wire layer_norm(const Call& call) {
  const Sizes shape = call["normalized_shape"].size_list();
  return call.graph(
      "LayerNormalization",
      {call.at(0).wire(), given_or(call, "weight", 1, shape),
       given_or(call, "bias", 0, shape)},
      {{"axis", -std::ssize(shape)}, {"epsilon", call["eps"].number()}});
}

Wire group_norm(const Call& call) {
  const Sizes sizes = call.sizes();
  const int64_t groups = call["group"].integer();
  const Wire grouped = call.graph.reshape(
      call.at(0).wire(),
      {sizes[0], groups, product_of(sizes) / sizes[0] / groups});
  return with_affine(
      call, call.graph.reshape(standardized(call, grouped, {2}), sizes));
}

Wire weight_norm(const Call& call) {
  Graph& graph = call.graph;
  Integers axes(call.sizes().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase(axes, call["dim"].axis(std::ssize(axes)));

  const Wire direction = call["v"].wire();
  const Wire length = graph("ReduceL2", {direction, graph.integers(axes)},
                            {{"noop_with_empty_axes", 1}});
  return graph("Mul", {direction, graph("Div", {call["g"].wire(), length})});
}

/// Each head of the keys or the values may serve several of the queries.
Wire for_each_query_head(const Call& call, const char* name) {
  const Size heads = call["query"].sizes().at(1);
  const int64_t sharing = (heads / call[name].sizes().at(1)).fixed();
  if (sharing == 1) {
    return call[name].wire();
  }
  const at::Tensor head_of =
      at::arange(heads.fixed(), at::kLong).floor_divide(sharing);
  return call.graph("Gather", {call[name].wire(), call.graph.constant(head_of)},
                    {{"axis", 1}});
}

/// The tensors are [batch, heads, length, width].
Wire attention(const Call& call) {
  Graph& graph = call.graph;
  const Sizes query = call["query"].sizes();
  const double scale =
      call["scale"].is_given()
          ? call["scale"].number()
          : 1 / std::sqrt(static_cast<double>(query.back().fixed()));

  const Wire keys =
      graph.transpose(for_each_query_head(call, "key"), {0, 1, 3, 2});
  Wire scores = graph("Mul", {graph("MatMul", {call["query"].wire(), keys}),
                              call.number(scale)});

  if (call["is_causal"].flag()) {
    const Wire hidden = graph.expand(call.number(-INFINITY),
                                     {query[2], call["key"].sizes()[2]});
    scores = graph("Add", {scores, graph("Trilu", {hidden, graph.size(1)})});
  }

  Wire weights = graph("Softmax", {scores}, {{"axis", -1}});
  if (call["attn_mask"].is_given()) {
    const Wire mask = call["attn_mask"].wire(call.type());
    weights = safe_softmax(graph, graph("Add", {scores, mask}), -1);
  }
  return graph("MatMul", {weights, for_each_query_head(call, "value")});
}

/// One direction of one LSTM layer, on a sequence of [length, batch, width].
std::vector<Wire> lstm_layer(const Call& call) {
  Graph& graph = call.graph;
  const int64_t width = call["hidden_size"].integer();
  const auto as_one_direction = [&](const Wire& wire) {
    return graph("Unsqueeze", {wire, graph.integers({0})});
  };

  // PyTorch's gates are input, forget, cell, output. ONNX has output second.
  const Wire rows =
      graph.constant(at::arange(4 * width, at::kLong)
                         .view({4, width})
                         .index_select(0, at::tensor({0, 3, 1, 2}, at::kLong))
                         .flatten());
  const auto gates = [&](const char* name) {
    return as_one_direction(graph("Gather", {call[name].wire(), rows}));
  };
  const auto state = [&](const char* name) {
    return graph.reshape(call[name].wire(),
                         {1, call.at(0).sizes().at(1), width});
  };

  Wire biases;
  if (call["has_biases"].flag()) {
    biases =
        graph("Concat", {gates("weight2"), gates("weight3")}, {{"axis", 1}});
  }

  std::vector<Wire> results = graph.add_node(
      "LSTM", {call.type(), call.type(), call.type()},
      {call.at(0).wire(), gates("weight0"), gates("weight1"), biases, Wire(),
       state("hx_"), state("cx_")},
      {{"hidden_size", width},
       {"direction", call["reverse"].flag() ? "reverse" : "forward"}});
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = graph.reshape(results[i], call.sizes(i));
  }
  return results;
}

}  // namespace

Translations layer_translations() {
  return {{"mm", product},
          {"bmm", product},
          {"mv", product},
          {"dot", product},
          {"vdot", product},
          {"addmm", product_with_term},
          {"addmv", product_with_term},
          {"baddbmm", product_with_term},
          {"native_batch_norm", batch_norm},
          {"_native_batch_norm_legit", batch_norm},
          {"_native_batch_norm_legit_functional", batch_norm},
          {"_native_batch_norm_legit_no_training", batch_norm},
          {"native_layer_norm", layer_norm},
          {"native_group_norm", group_norm},
          {"_weight_norm_interface", weight_norm},
          {"_scaled_dot_product_flash_attention_for_cpu", attention},
          {"mkldnn_rnn_layer", lstm_layer},
          {"native_dropout", [](const Call& call) {
             if (call["train"].flag()) {
               throw Untranslatable{"that stays on in eval mode"};
             }
             return call.at(0).wire();
           }}};
}

}  // namespace levin::detail::onnx
