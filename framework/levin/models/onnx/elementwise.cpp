// Operations that compute each element by itself, and those that fill a tensor.
#include <cmath>
#include <numbers>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

/// The first two arguments, in the result's type.
Wire first(const Call& call) {
  return call.at(0).wire(call.type());
}

Wire second(const Call& call) {
  return call.at(1).wire(call.type());
}

Wire setting(const Call& call, const char* name) {
  return call[name].wire(call.type());
}

Translation unary(const char* op) {
  return [op](const Call& call) { return call.graph(op, {first(call)}); };
}

/// On bools, ONNX has other operators than on numbers.
Translation binary(const char* op, const char* for_bools = nullptr) {
  return [=](const Call& call) {
    const bool is_logical = call.type() == at::kBool && for_bools != nullptr;
    return call.graph(is_logical ? for_bools : op, {first(call), second(call)});
  };
}

Translation logical(const char* op) {
  return [op](const Call& call) {
    return call.graph(op,
                      {call.at(0).wire(at::kBool), call.at(1).wire(at::kBool)});
  };
}

Wire compared(const Call& call, const char* op) {
  const at::ScalarType common = call.common_type();
  const at::ScalarType type = common == at::kBool ? at::kInt : common;
  return call.graph.test(op, {call.at(0).wire(type), call.at(1).wire(type)});
}

Translation comparison(const char* op) {
  return [op](const Call& call) { return compared(call, op); };
}

Wire scaled(const Call& call, const Wire& wire, const char* factor) {
  return call[factor].number() == 1
             ? wire
             : call.graph("Mul", {wire, setting(call, factor)});
}

Wire times(const Call& call, const Wire& wire, double factor) {
  return call.graph("Mul", {wire, call.number(factor)});
}

Wire plus(const Call& call, const Wire& wire, double term) {
  return call.graph("Add", {wire, call.number(term)});
}

Wire add(const Call& call) {
  return call.graph(call.type() == at::kBool ? "Or" : "Add",
                    {first(call), scaled(call, second(call), "alpha")});
}

Wire truncated(const Call& call, const Wire& x) {
  Graph& graph = call.graph;
  return graph("Mul",
               {graph("Sign", {x}), graph("Floor", {graph("Abs", {x})})});
}

/// ONNX's Div cuts a quotient of integers towards zero.
Wire floor_quotient(const Call& call) {
  Graph& graph = call.graph;
  const Wire a = first(call);
  const Wire b = second(call);
  return at::isFloatingType(call.type())
             ? graph("Floor", {graph("Div", {a, b})})
             : graph("Div", {graph("Sub", {a, graph("Mod", {a, b})}), b});
}

Wire divide(const Call& call) {
  const std::string mode = call["rounding_mode"].text();
  if (mode == "floor") {
    return floor_quotient(call);
  }
  const Wire quotient = call.graph("Div", {first(call), second(call)});
  return mode == "trunc" && at::isFloatingType(call.type())
             ? truncated(call, quotient)
             : quotient;
}

Wire floor_remainder(const Call& call) {
  Graph& graph = call.graph;
  return graph(
      "Sub", {first(call), graph("Mul", {floor_quotient(call), second(call)})});
}

/// Integers are whole already, and ONNX does not round them.
Translation rounding(const char* op) {
  return [op](const Call& call) {
    if (call["decimals"].is_given() && call["decimals"].integer() != 0) {
      throw Untranslatable{"to some decimals"};
    }
    return at::isFloatingType(call.type()) ? call.graph(op, {first(call)})
                                           : first(call);
  };
}

Wire clamped(const Call& call, const char* low, const char* high) {
  if (!call[low].is_tensor() && !call[high].is_tensor()) {
    const auto bound = [&](const char* name) {
      return call[name].is_given() ? setting(call, name) : Wire();
    };
    return call.graph("Clip", {first(call), bound(low), bound(high)});
  }

  Wire x = first(call);
  for (const auto& [name, op] :
       {std::pair(low, "Max"), std::pair(high, "Min")}) {
    x = call[name].is_given() ? call.graph(op, {x, setting(call, name)}) : x;
  }
  return x;
}

Wire clamp(const Call& call) {
  return clamped(call, "min", "max");
}

/// ONNX Runtime fails on a Relu of integers before a Clip.
Wire relu(const Call& call) {
  return at::isFloatingType(call.type())
             ? call.graph("Relu", {first(call)})
             : call.graph("Max", {first(call), call.number(0)});
}

Wire random_relu(const Call& call) {
  if (call["training"].flag()) {
    throw Untranslatable{"that stays on in eval mode"};
  }
  const double slope = (call["lower"].number() + call["upper"].number()) / 2;
  return call.graph("LeakyRelu", {first(call)}, {{"alpha", slope}});
}

Translation shrink(bool is_soft) {
  return [is_soft](const Call& call) {
    const double width = call["lambd"].number();
    return call.graph("Shrink", {first(call)},
                      {{"lambd", width}, {"bias", is_soft ? width : 0.0}});
  };
}

Wire gelu(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = first(call);

  Wire gate;
  if (call["approximate"].text() == "tanh") {
    const Wire cube = graph("Mul", {x, graph("Mul", {x, x})});
    const Wire inner = graph("Add", {x, times(call, cube, 0.044715)});
    gate = graph("Tanh", {times(call, inner, std::sqrt(2 / std::numbers::pi))});
  } else {
    gate = graph("Erf", {graph("Div", {x, call.number(std::numbers::sqrt2)})});
  }
  return times(call, graph("Mul", {x, plus(call, gate, 1)}), 0.5);
}

Wire elu(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = first(call);
  const Wire below =
      plus(call, graph("Exp", {scaled(call, x, "input_scale")}), -1);
  return scaled(call,
                graph.where(graph.test("Greater", {x, call.number(0)}), x,
                            scaled(call, below, "alpha")),
                "scale");
}

Wire softplus(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = first(call);
  const Wire steep = scaled(call, x, "beta");
  return graph.where(
      graph.test("Greater", {steep, setting(call, "threshold")}), x,
      graph("Div", {graph("Softplus", {steep}), setting(call, "beta")}));
}

Wire glu(const Call& call) {
  Graph& graph = call.graph;
  const Wire x = first(call);
  const int64_t axis = call["dim"].axis(call.at(0).rank());
  const Size half = call.sizes()[axis];
  return graph("Mul", {graph.slice(x, axis, 0, half),
                       graph("Sigmoid", {graph.slice(x, axis, half, half)})});
}

Wire is_infinite(const Call& call, int64_t negative, int64_t positive) {
  return call.graph.test(
      "IsInf", {call.at(0).wire(at::kDouble)},
      {{"detect_negative", negative}, {"detect_positive", positive}});
}

Wire is_nan(const Call& call) {
  return call.graph.test("IsNaN", {call.at(0).wire(at::kFloat)});
}

Wire nan_to_num(const Call& call) {
  if (call.type() != at::kFloat) {
    throw Untranslatable{"on another type than float32"};
  }
  const auto chosen = [&](const char* name, double usual) {
    return call.number(call[name].is_given() ? call[name].number() : usual);
  };

  constexpr double kLargest = std::numeric_limits<float>::max();
  Graph& graph = call.graph;
  Wire x = graph.where(is_nan(call), chosen("nan", 0), first(call));
  x = graph.where(is_infinite(call, 0, 1), chosen("posinf", kLargest), x);
  return graph.where(is_infinite(call, 1, 0), chosen("neginf", -kLargest), x);
}

Translation filled_with(double value) {
  return [value](const Call& call) {
    return call.graph.expand(call.number(value), call.sizes());
  };
}

Translation filled_from(const char* argument) {
  return [argument](const Call& call) {
    return call.graph.expand(setting(call, argument), call.sizes());
  };
}

Wire arange(const Call& call) {
  if (const auto constant = call.folded()) {
    return *constant;
  }

  const at::ScalarType type =
      at::isFloatingType(call.type()) ? at::kDouble : at::kLong;
  const auto given_or = [&](const char* name, int64_t usual) {
    return call[name].is_given() ? call[name].wire(type)
                                 : call.graph.number(usual, type);
  };
  return call.graph("Range", {given_or("start", 0), call["end"].wire(type),
                              given_or("step", 1)});
}

Translations arithmetic_translations() {
  return {
      {"abs", unary("Abs")},
      {"neg", unary("Neg")},
      {"sign", unary("Sign")},
      {"sgn", unary("Sign")},
      {"reciprocal", unary("Reciprocal")},
      {"sqrt", unary("Sqrt")},
      {"exp", unary("Exp")},
      {"log", unary("Log")},
      {"erf", unary("Erf")},
      {"sin", unary("Sin")},
      {"cos", unary("Cos")},
      {"tan", unary("Tan")},
      {"asin", unary("Asin")},
      {"acos", unary("Acos")},
      {"atan", unary("Atan")},
      {"sinh", unary("Sinh")},
      {"cosh", unary("Cosh")},
      {"asinh", unary("Asinh")},
      {"acosh", unary("Acosh")},
      {"atanh", unary("Atanh")},
      {"floor", rounding("Floor")},
      {"ceil", rounding("Ceil")},
      {"round", rounding("Round")},
      {"trunc", [](const Call& call) { return truncated(call, first(call)); }},
      {"rsqrt",
       [](const Call& call) {
         return call.graph("Reciprocal", {call.graph("Sqrt", {first(call)})});
       }},
      {"log1p",
       [](const Call& call) {
         return call.graph("Log", {plus(call, first(call), 1)});
       }},
      {"expm1",
       [](const Call& call) {
         return plus(call, call.graph("Exp", {first(call)}), -1);
       }},
      {"log2",
       [](const Call& call) {
         return times(call, call.graph("Log", {first(call)}),
                      std::numbers::log2e);
       }},
      {"log10",
       [](const Call& call) {
         return times(call, call.graph("Log", {first(call)}),
                      std::numbers::log10e);
       }},
      {"add", add},
      {"sub",
       [](const Call& call) {
         return call.graph("Sub",
                           {first(call), scaled(call, second(call), "alpha")});
       }},
      {"rsub",
       [](const Call& call) {
         return call.graph("Sub",
                           {second(call), scaled(call, first(call), "alpha")});
       }},
      {"mul", binary("Mul", "And")},
      {"div", divide},
      {"floor_divide", floor_quotient},
      {"remainder", floor_remainder},
      {"fmod",
       [](const Call& call) {
         return call.graph("Mod", {first(call), second(call)}, {{"fmod", 1}});
       }},
      {"pow", binary("Pow")},
      {"maximum", binary("Max", "Or")},
      {"minimum", binary("Min", "And")},
      {"addcmul",
       [](const Call& call) {
         const Wire product =
             call.graph("Mul", {second(call), setting(call, "tensor2")});
         return call.graph("Add",
                           {first(call), scaled(call, product, "value")});
       }},
      {"addcdiv",
       [](const Call& call) {
         const Wire quotient =
             call.graph("Div", {second(call), setting(call, "tensor2")});
         return call.graph("Add",
                           {first(call), scaled(call, quotient, "value")});
       }},
      {"lerp",
       [](const Call& call) {
         const Wire way = call.graph("Sub", {second(call), first(call)});
         return call.graph(
             "Add",
             {first(call), call.graph("Mul", {way, setting(call, "weight")})});
       }},
      {"clamp", clamp},
      {"clamp_min", clamp},
      {"clamp_max", clamp},
      {"nan_to_num", nan_to_num}};
}

Translations activation_translations() {
  return {
      {"relu", relu},
      {"rrelu_with_noise", random_relu},
      {"hardshrink", shrink(/*is_soft=*/false)},
      {"softshrink", shrink(/*is_soft=*/true)},
      {"sigmoid", unary("Sigmoid")},
      {"tanh", unary("Tanh")},
      {"mish", unary("Mish")},
      {"hardswish", unary("HardSwish")},
      {"gelu", gelu},
      {"elu", elu},
      {"softplus", softplus},
      {"glu", glu},
      {"_prelu_kernel", binary("PRelu")},
      {"hardtanh",
       [](const Call& call) { return clamped(call, "min_val", "max_val"); }},
      {"hardsigmoid",
       [](const Call& call) {
         return call.graph("HardSigmoid", {first(call)},
                           {{"alpha", 1.0 / 6}, {"beta", 0.5}});
       }},
      {"leaky_relu",
       [](const Call& call) {
         return call.graph("LeakyRelu", {first(call)},
                           {{"alpha", call["negative_slope"].number()}});
       }},
      {"celu",
       [](const Call& call) {
         return call.graph("Celu", {first(call)},
                           {{"alpha", call["alpha"].number()}});
       }},
      {"silu",
       [](const Call& call) {
         const Wire x = first(call);
         return call.graph("Mul", {x, call.graph("Sigmoid", {x})});
       }},
      {"log_sigmoid_forward",
       [](const Call& call) {
         Graph& graph = call.graph;
         return graph("Neg",
                      {graph("Softplus", {graph("Neg", {first(call)})})});
       }},
      {"threshold", [](const Call& call) {
         return call.graph.where(compared(call, "LessOrEqual"),
                                 setting(call, "value"), first(call));
       }}};
}

Translations logic_translations() {
  return {
      {"eq", comparison("Equal")},
      {"lt", comparison("Less")},
      {"le", comparison("LessOrEqual")},
      {"gt", comparison("Greater")},
      {"ge", comparison("GreaterOrEqual")},
      {"ne",
       [](const Call& call) {
         return call.graph("Not", {compared(call, "Equal")});
       }},
      {"isnan", is_nan},
      {"isinf", [](const Call& call) { return is_infinite(call, 1, 1); }},
      {"isneginf", [](const Call& call) { return is_infinite(call, 1, 0); }},
      {"isposinf", [](const Call& call) { return is_infinite(call, 0, 1); }},
      {"logical_and", logical("And")},
      {"logical_or", logical("Or")},
      {"logical_xor", logical("Xor")},
      {"logical_not",
       [](const Call& call) {
         return call.graph("Not", {call.at(0).wire(at::kBool)});
       }},
      {"bitwise_and", binary("BitwiseAnd", "And")},
      {"bitwise_or", binary("BitwiseOr", "Or")},
      {"bitwise_xor", binary("BitwiseXor", "Xor")},
      {"bitwise_not",
       [](const Call& call) {
         return call.graph(call.type() == at::kBool ? "Not" : "BitwiseNot",
                           {first(call)});
       }},
      {"where",
       [](const Call& call) {
         return call.graph.where(call["condition"].wire(),
                                 setting(call, "self"), setting(call, "other"));
       }},
      {"masked_fill", [](const Call& call) {
         return call.graph.where(call["mask"].wire(), setting(call, "value"),
                                 first(call));
       }}};
}

Translations filling_translations() {
  Translations translations = {{"clone", first},
                               {"_to_copy", first},
                               {"lift_fresh_copy", first},
                               {"copy", filled_from("src")},
                               {"fill", filled_from("value")},
                               {"scalar_tensor", filled_from("s")},
                               {"full", filled_from("fill_value")},
                               {"full_like", filled_from("fill_value")},
                               {"new_full", filled_from("fill_value")},
                               {"ones", filled_with(1)},
                               {"ones_like", filled_with(1)},
                               {"new_ones", filled_with(1)},
                               {"arange", arange}};

  for (const char* name :
       {"zero", "zeros", "zeros_like", "new_zeros", "empty", "empty_like",
        "new_empty", "empty_strided", "new_empty_strided"}) {
    translations.emplace(name, filled_with(0));
  }
  return translations;
}

}  // namespace

Translations elementwise_translations() {
  Translations translations = arithmetic_translations();
  translations.merge(activation_translations());
  translations.merge(logic_translations());
  translations.merge(filling_translations());
  return translations;
}

}  // namespace levin::detail::onnx
