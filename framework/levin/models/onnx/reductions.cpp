// Operations along whole dimensions.
#include <cmath>
#include <numeric>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

/// No dimension, and an empty list of them, both mean all.
Integers reduced_axes(const Call& call) {
  const int64_t rank = call.at(0).rank();
  Integers axes = call["dim"].is_given() ? call["dim"].integers() : Integers();
  for (int64_t& axis : axes) {
    axis = c10::maybe_wrap_dim(axis, rank);
  }

  if (axes.empty() || rank == 0) {
    axes.resize(rank);
    std::iota(axes.begin(), axes.end(), 0);
  }
  return axes;
}

Wire reduced(const Call& call, const char* op, const Wire& x, bool keeps_axes) {
  return call.graph(op, {x, call.graph.integers(reduced_axes(call))},
                    {{"keepdims", keeps_axes ? 1 : 0}});
}

/// ONNX reduces no bools.
Wire reduced(const Call& call, const char* op, const Wire& x) {
  return reduced(call, op,
                 call.graph.cast(x, x.type == at::kBool ? at::kInt : x.type),
                 call["keepdim"].flag());
}

Translation reduction(const char* op) {
  return [op](const Call& call) {
    return reduced(call, op, call.at(0).wire(call.type()));
  };
}

Translation logical_reduction(const char* op) {
  return [op](const Call& call) {
    return reduced(call, op, call.at(0).wire(at::kBool));
  };
}

Wire position_of(const Call& call, const char* op) {
  Graph& graph = call.graph;
  const Wire x = call.at(0).wire();
  const Wire numbers = graph.cast(x, x.type == at::kBool ? at::kInt : x.type);
  if (call["dim"].is_given()) {
    return graph
        .add_node(op, {at::kLong}, {numbers},
                  {{"axis", call["dim"].integer()},
                   {"keepdims", call["keepdim"].flag() ? 1 : 0}})
        .front();
  }

  const Wire flat = graph.reshape(numbers, {product_of(call.at(0).sizes())});
  return graph.reshape(graph.add_node(op, {at::kLong}, {flat}).front(),
                       call.sizes());
}

Translation extreme(const char* reduce, const char* find) {
  return [=](const Call& call) {
    return std::vector{reduced(call, reduce, call.at(0).wire()),
                       position_of(call, find)};
  };
}

Wire variance(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = call.at(0).wire(call.type());
  const Wire centred = graph("Sub", {x, reduced(call, "ReduceMean", x, true)});

  Size count = 1;
  for (const int64_t axis : reduced_axes(call)) {
    count = count * call.at(0).sizes()[axis];
  }
  const double correction =
      call["correction"].is_given() ? call["correction"].number() : 1;
  return graph("Div", {reduced(call, "ReduceSumSquare", centred),
                       graph("Sub", {graph.cast(graph.size(count), call.type()),
                                     call.number(correction)})});
}

Wire deviation(const Call& call) {
  return call.graph("Sqrt", {variance(call)});
}

Translation with_mean(Wire (*spread)(const Call&)) {
  return [spread](const Call& call) {
    return std::vector{spread(call),
                       reduced(call, "ReduceMean", call.at(0).wire())};
  };
}

Wire vector_norm(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = call.at(0).wire(call.type());
  const double order = call.at(1).is_given() ? call.at(1).number() : 2;
  if (order == 1 || order == 2) {
    return reduced(call, order == 1 ? "ReduceL1" : "ReduceL2", x);
  }

  const Wire size = graph("Abs", {x});
  if (std::isinf(order)) {
    return reduced(call, order > 0 ? "ReduceMax" : "ReduceMin", size);
  }
  if (order == 0) {
    return reduced(call, "ReduceSum", graph("Sign", {size}));
  }
  const Wire sum =
      reduced(call, "ReduceSum", graph("Pow", {size, call.number(order)}));
  return graph("Pow", {sum, call.number(1 / order)});
}

Translation softmax(const char* op) {
  return [op](const Call& call) {
    return call.graph(op, {call.at(0).wire(call.type())},
                      {{"axis", call["dim"].integer()}});
  };
}

std::vector<Wire> top_values(const Call& call, bool largest) {
  const int64_t axis = call["dim"].axis(call.at(0).rank());
  return call.graph.add_node(
      "TopK", {call.type(), at::kLong},
      {call.at(0).wire(), call.graph.sizes({call.sizes().at(axis)})},
      {{"axis", axis}, {"largest", largest ? 1 : 0}});
}

}  // namespace

Wire safe_softmax(Graph& graph, const Wire& scores, int64_t axis) {
  const Wire largest = graph("ReduceMax", {scores, graph.integers({axis})});
  return graph.where(
      graph.test("Equal", {largest, graph.number(-INFINITY, scores.type)}),
      graph.number(0, scores.type),
      graph("Softmax", {scores}, {{"axis", axis}}));
}

Translations reduction_translations() {
  return {
      {"sum", reduction("ReduceSum")},
      {"mean", reduction("ReduceMean")},
      {"prod", reduction("ReduceProd")},
      {"amax", reduction("ReduceMax")},
      {"amin", reduction("ReduceMin")},
      {"logsumexp", reduction("ReduceLogSumExp")},
      {"any", logical_reduction("ReduceMax")},
      {"all", logical_reduction("ReduceMin")},
      {"max", extreme("ReduceMax", "ArgMax")},
      {"min", extreme("ReduceMin", "ArgMin")},
      {"argmax", [](const Call& call) { return position_of(call, "ArgMax"); }},
      {"argmin", [](const Call& call) { return position_of(call, "ArgMin"); }},
      {"var", variance},
      {"std", deviation},
      {"var_mean", with_mean(variance)},
      {"std_mean", with_mean(deviation)},
      {"linalg_vector_norm", vector_norm},
      {"norm", vector_norm},
      {"_softmax", softmax("Softmax")},
      {"_log_softmax", softmax("LogSoftmax")},
      {"_safe_softmax",
       [](const Call& call) {
         return safe_softmax(call.graph, call.at(0).wire(call.type()),
                             call["dim"].integer());
       }},
      {"cumsum",
       [](const Call& call) {
         return call.graph("CumSum",
                           {call.at(0).wire(call.type()), call["dim"].wire()});
       }},
      {"topk",
       [](const Call& call) {
         return top_values(call, call["largest"].flag());
       }},
      {"sort", [](const Call& call) {
         return top_values(call, call["descending"].flag());
       }}};
}

}  // namespace levin::detail::onnx
