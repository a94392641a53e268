#include <levin/graph.h>

#include "compile/twins.h"
#include "models/exports.h"
#include "support/operators.h"

using namespace testing;

namespace {

using Function = std::function<Tensor(const Tensor&)>;

/// It has dropout, running statistics, a layer that is used twice, and a first
/// operator that works in place.
nn::Sequential make_block() {
  const nn::Linear twice(4, 4);
  nn::Sequential block(
      nn::ReLU(nn::ReLUOptions(true)), twice,
      nn::BatchNorm1d(nn::BatchNormOptions(4).momentum(std::nullopt)),
      nn::Dropout(0.3), nn::Tanh(), twice, nn::GELU());
  return block;
}

class Stack : public Probe {
 public:
  Tensor through_blocks(const Tensor& x) {
    Tensor hidden = x.tanh();
    for (nn::Sequential& block : blocks_) {
      hidden = hidden + (recomputes ? levin::recomputed(block, hidden * 2)
                                    : block->forward(hidden * 2));
    }
    return Probe::forward(hidden);
  }

  Step training_step(const Batch& batch) override {
    ++calls;
    const Tensor logits = through_blocks(batch["x"]);
    return {.loss = nn::functional::cross_entropy(logits, batch["y"]),
            .output = logits};
  }

  bool recomputes = true;

 private:
  std::vector<nn::Sequential> blocks_ = {register_module("a", make_block()),
                                         register_module("b", make_block())};
};

/// The gradient of a function's sum, and then a draw from the generator.
Tensor gradient_and_draw(const Function& function) {
  torch::manual_seed(0);
  const Tensor x = torch::randn({5, 4}).to(device()).requires_grad_();
  function(x).sum().backward();
  return torch::cat({x.grad(), torch::rand_like(x)});
}

}  // namespace

TEST_CASE("training with recomputed blocks keeps every bit") {
  const char* config =
      GENERATE("{}", R"({"trainer": {"precision": "bf16-mixed"}})",
               R"({"trainer": {"accumulate_grad_batches": 2},
          "losses": [{"name": "cross_entropy"}, {"name": "focal"}]})",
               R"({"regularizers": [{"name": "gradient_penalty",
                            "options": {"mode": "input", "field": "x"}}]})");
  CAPTURE(config);
  Session<Stack> plain(quiet(config),
                       [](Stack& model) { model.recomputes = false; });
  plain.train(4);
  const Tensor next_draw = torch::rand({3}, device());

  Session<Stack> recomputing(quiet(config), [](Stack&) {});
  recomputing.train(4);
  check_same_bits(plain.stepper->run().weights(),
                  recomputing.stepper->run().weights());
  CHECK(gap(torch::rand({3}, device()), next_draw) == 0);
}

TEST_CASE("a compiled step repeats the draws of a recomputed function") {
  check_compiles(with_step([](Probe& model, const Batch& batch) {
    const Tensor logits = levin::recomputed(
        [&model](const Tensor& x) {
          return model.head(model.dropout(model.body(x)).tanh());
        },
        batch["x"]);
    return Step{.loss = nn::functional::cross_entropy(logits, batch["y"])};
  }));
}

TEST_CASE("a recomputed function keeps no activation until backward") {
  const Tensor x = torch::randn({3}, torch::requires_grad());
  std::vector<c10::weak_intrusive_ptr<c10::StorageImpl>> made;
  const auto function = [&](const Tensor& input) {
    const Tensor inner = input.exp();
    made.push_back(inner.storage().getWeakStorageImpl());
    return std::pair(inner.sin(), inner * inner);
  };

  const auto plain = function(x);
  const auto [first, second] = levin::recomputed(function, x);
  CHECK((!made[0].expired() && made[1].expired()));

  (first + second).sum().backward();
  REQUIRE(made.size() == 3);
  CHECK(made[2].expired());
  const Tensor inner = x.detach().exp();
  CHECK(gap(x.grad(), inner * (inner.cos() + (2 * inner))) < 1e-4);

  const torch::NoGradGuard no_grad;
  levin::recomputed(function, x);
  CHECK(made.size() == 4);
}

TEST_CASE("the second call finds all that the first one found") {
  Tensor counter;
  std::optional<at::Generator> own;
  levin::BatchNorm norm(4);
  norm->to(device());

  const std::map<std::string, Function> functions = {
      {"state",
       [&](const Tensor& x) { return (x * counter.add_(1).clone()).sin(); }},
      {"other memory",
       [&](const Tensor& x) {
         counter.set_data(counter * 2);
         return (x * counter.clone()).sin();
       }},
      {"a generator",
       [&](const Tensor& x) {
         return (x * torch::rand({4}, own).to(x.device())).sin();
       }},
      {"a mask", [&](const Tensor& x) { return norm(x).sin(); }},
      {"nesting",
       [](const Tensor& x) {
         const auto inner = [](const Tensor& y) {
           return torch::dropout(y.exp(), 0.5, true).sin();
         };
         return levin::recomputed(inner, x.cos()).square();
       }},
      {"a gradient inside", [](const Tensor& x) {
         return torch::autograd::grad({x.sin().square().sum()}, {x}, {}, true,
                                      true)[0]
             .exp();
       }}};

  for (const auto& entry : functions) {
    CAPTURE(entry.first);
    const auto outcome = [&](bool recomputes) {
      counter = torch::ones({}, device());
      own = at::make_generator<at::CPUGeneratorImpl>(1);
      const Tensor result = gradient_and_draw([&](const Tensor& x) {
        const levin::BatchNormMask mask(placed("[1, 1, 0, 1, 0]").gt(0));
        return recomputes ? levin::recomputed(entry.second, x)
                          : entry.second(x);
      });
      return result + counter + torch::rand({}, own);
    };
    CHECK(gap(outcome(true), outcome(false)) == 0);
  }
}

TEST_CASE("a module is recomputed in the modes and flags of its first call") {
  const nn::Sequential block(nn::Linear(4, 4), nn::Dropout(0.5), nn::Tanh());
  block.ptr()->to(device());
  const auto set_up = [&](bool is_trained) {
    block.ptr()->train(is_trained);
    for (const Tensor& parameter : block->parameters()) {
      parameter.set_requires_grad(is_trained);
    }
  };
  const auto gradient = [&](bool recomputes) {
    return gradient_and_draw([&](const Tensor& x) {
      // As a loss does with its adversary. All saved tensors have one shape.
      set_up(false);
      const Tensor square = x.slice(0, 0, 4);
      Tensor output = recomputes ? levin::recomputed(block, square)
                                 : block.ptr()->forward(square);
      set_up(true);
      return output;
    });
  };
  const Tensor wanted = gradient(false);
  CHECK(gap(gradient(true), wanted) == 0);
  CHECK(block->ptr(1)->is_training());
  CHECK(block->parameters().front().requires_grad());
}

TEST_CASE("a function that cannot be repeated is an error") {
  nn::Linear layer(4, 4);
  nn::Dropout dropout(0.5);
  const Tensor x = torch::randn({2, 4}, torch::requires_grad());
  const auto function = [&](const Tensor& input) {
    return dropout(layer(input)).sin();
  };

  Tensor output = levin::recomputed(function, x);
  layer->bias.detach().add_(1);
  CHECK_THROWS_WITH(
      output.sum().backward(),
      ContainsSubstring("read a float32[4] that has been changed"));

  output = levin::recomputed(function, x);
  dropout->eval();
  CHECK_THROWS_WITH(output.sum().backward(),
                    ContainsSubstring("did something else"));

  output = levin::recomputed(function, x);
  dropout->train();
  CHECK_THROWS_WITH(output.sum().backward(),
                    ContainsSubstring("did something else"));

  output = levin::recomputed(
      [](const Tensor& input) { return input.exp().add_(1).sin(); }, x);
  CHECK_THROWS_WITH(output.sum().backward(),
                    ContainsSubstring("that backward needs has been changed"));
}

TEST_CASE("a function whose tensors cannot be watched is refused") {
  const Tensor ragged =
      torch::nested::nested_tensor({torch::ones({2}), torch::ones({3})});
  const auto function = [&](const Tensor& x) {
    return x * ragged.to_padded_tensor(0).sum();
  };
  CHECK_THROWS_WITH(
      levin::recomputed(function, torch::ones({2}).requires_grad_()),
      ContainsSubstring("cannot keep track of the tensors of "
                        "aten::to_padded_tensor"));
}

TEST_CASE("an export recomputes the submodules that a pattern names") {
  const auto [file, name, pattern] =
      GENERATE(table<std::string, std::string, std::string>(
          {{"language.pt2", "language", "layer"},
           {"language.pt2", "language", "layer.*"},
           {"regularized.pt2", "regularized", "layers"},
           {"functional.pt2", "regularized", "layers"},
           {"siamese.pt2", "siamese", "*"}}));
  CAPTURE(file, pattern);
  const auto train = [&](const levin::ExportedOptions& options) {
    levin::Exported net(export_file(file), options);
    net->to(device());
    std::vector<Tensor> inputs = inputs_in(from_pytorch(name));
    for (Tensor& input : inputs) {
      input = input.to(device());
    }
    torch::manual_seed(0);
    const Tensor loss = net->call(inputs).fields().front().second.sin().sum();
    levin::NamedTensors weights = net->named_parameters();
    weights.update(net->named_buffers());
    net = nullptr;

    return std::pair(weights, operators_in([&] { loss.backward(); }));
  };

  const auto plain = train({});
  const auto recomputing = train({.recompute = {pattern}});
  check_same_bits(plain.first, recomputing.first);
  CHECK(recomputing.second > plain.second);
}

TEST_CASE("a pattern that recomputes nothing is refused") {
  CHECK_THROWS_WITH(
      levin::Exported(export_file("perceptron.pt2"),
                      levin::ExportedOptions{.recompute = {"blocks.*"}}),
      ContainsSubstring(R"(recompute: "blocks.*" matches no submodule)"));
  CHECK_THROWS_WITH(levin::Exported(export_file("script.pt"),
                                    levin::ExportedOptions{.recompute = {"*"}}),
                    ContainsSubstring("needs a .pt2 file"));
}
