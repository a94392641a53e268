// A fused loop gives the bits of the kernels that it stands in for.
#include <random>

#include "compile/twins.h"

using namespace testing;

namespace {

using Elementwise = std::function<Tensor(const Tensor&, const Tensor&)>;

/// Its output is a function of the fields "a" and "b".
class Calculator : public Scalar {
 public:
  explicit Calculator(const Elementwise& function) {
    step = [this, function](const Batch& batch) {
      return Step{.loss = w * 1, .output = function(batch["a"], batch["b"])};
    };
  }

  void on_train_batch_end(levin::Run&, const Step& result,
                          const Batch&) override {
    outputs.push_back(result.output);
  }

  std::vector<Tensor> outputs;
};

/// Ordinary numbers, with ties and every special value among them.
Tensor tricky(const std::vector<int64_t>& sizes) {
  const Tensor special = torch::tensor(
      {0.0F, 1.0F, -1.0F, 0.1F, INFINITY, -INFINITY, NAN, 1e-40F, 3e38F});
  const Tensor picks = torch::randint(3 * special.numel(), sizes);
  return torch::where(picks < special.numel(),
                      special.take(picks % special.numel()),
                      torch::randn(sizes));
}

/// Returns the profiler's account of the compiled run.
std::string check_function(const Elementwise& function,
                           const std::vector<int64_t>& sizes) {
  constexpr int kSteps = 7;
  const auto outputs_of = [&](const std::string& mode) {
    Calculator model(function);
    levin::Stepper stepper(
        model, on_cpu(quiet(R"({"callbacks": [{"name": "profiler"}]})"))
                   .with("trainer.compile", mode));
    for (int i = 0; i < kSteps; ++i) {
      stepper.step({{"a", tricky(sizes)}, {"b", tricky(sizes)}});
    }
    stepper.finish();
    return model.outputs;
  };

  const CapturedErrors profile;
  torch::manual_seed(0);
  const std::vector<Tensor> eager = outputs_of("false");
  torch::manual_seed(0);
  const std::vector<Tensor> compiled = outputs_of("strict");
  for (int i = 0; i < kSteps; ++i) {
    CAPTURE(i);
    REQUIRE(compiled[i].dtype() == eager[i].dtype());
    REQUIRE(compiled[i].strides() == eager[i].strides());
    const Tensor is_same = ((compiled[i] == eager[i]) &
                            (compiled[i].signbit() == eager[i].signbit())) |
                           (compiled[i].isnan() & eager[i].isnan());
    CHECK((~is_same).sum().item<int64_t>() == 0);
  }
  CHECK_THAT(profile.text(), ContainsSubstring("3 replayed"));
  return profile.text();
}

struct Formula {
  std::string name;
  Elementwise function;
};

const std::vector<Formula>& formulas() {
  using T = const Tensor&;
  static const std::vector<Formula> all = {
      {"add", [](T a, T b) { return a + b + 0.1; }},
      {"sub", [](T a, T b) { return a - b - 3; }},
      {"rsub", [](T a, T) { return at::rsub(a, 0.3); }},
      {"mul [", [](T a, T b) { return a * b * 0.7; }},
      {"div", [](T a, T b) { return a / b / 3; }},
      {"abs", [](T a, T) { return a.neg().abs(); }},
      {"sign", [](T a, T b) { return a.sign() + b.sgn(); }},
      {"reciprocal", [](T a, T) { return a.reciprocal(); }},
      {"rsqrt", [](T a, T) { return a.rsqrt(); }},
      {"pow",
       [](T a, T b) { return (a.pow(2) * b.pow(3)) + (a.pow(1) * b.pow(0)); }},
      {"relu", [](T a, T) { return (-a).relu(); }},
      {"leaky_relu", [](T a, T) { return torch::leaky_relu(a, 0.2); }},
      {"leaky_relu_backward",
       [](T a, T b) { return at::leaky_relu_backward(a, b, 0.2, false); }},
      {"threshold_backward",
       [](T a, T b) { return at::threshold_backward(a, b, 0); }},
      {"sigmoid_backward", [](T a, T b) { return at::sigmoid_backward(a, b); }},
      {"mse_loss_backward",
       [](T a, T b) {
         return at::mse_loss_backward(a[0][0], a, b, at::Reduction::Mean);
       }},
      {"clamp", [](T a, T b) { return a.clamp(-0.5, 0.1) + b.clamp(2, 1); }},
      {"clamp_min",
       [](T a, T b) { return a.clamp_min(0.1) + b.clamp_max(0.1); }},
      {"hardtanh", [](T a, T) { return torch::hardtanh(a); }},
      {"minimum", [](T a, T b) { return a.minimum(b); }},
      {"maximum", [](T a, T b) { return a.maximum(b); }},
      {"where", [](T a, T b) { return torch::where(a < b, a, b[0]); }},
      {"masked_fill",
       [](T a, T b) { return a.masked_fill(b >= 0.1, -INFINITY); }},
      {"eq", [](T a, T b) { return (a == b) | ((a != 0.1) & ~(b > 1)); }},
      {"logical_and",
       [](T a, T b) {
         return (a <= b).logical_and(b).logical_or(a.logical_not());
       }},
      {"_to_copy", [](T a, T b) { return a.to(torch::kBool) * b; }},
      {"copy_",
       [](T a, T b) { return a.clone().copy_(b.select(1, 1).unsqueeze(1)); }},
      {"zeros_like",
       [](T a, T) { return torch::zeros_like(a) + torch::full_like(a, 2); }},
      {"cat",
       [](T a, T b) { return torch::cat({a, b.slice(1, 1), a > 0}, -1); }},
      {"stack", [](T a, T b) { return torch::stack({a, b}, 1); }},
      {"select_backward",
       [](T a, T) {
         return at::select_backward(a, {a.size(0), 3, a.size(1)}, 1, -1);
       }},
      {"slice_backward", [](T a, T) {
         return at::slice_backward(a, {a.size(0), 2 * a.size(1)}, 1, 1,
                                   INT64_MAX, 2);
       }}};
  return all;
}

/// Elementwise operations on squares, their views and their rows, often in
/// place.
Tensor random_chain(const Tensor& a, const Tensor& b, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Tensor> values = {a.nan_to_num(1, 2, 3).clamp(-3, 3), b.clone()};
  const auto pick =
      [&] {
        const Tensor& whole = values[random() % values.size()];
        return std::array{
            whole,      whole, whole.t(), whole[1], whole.slice(1, 2, 3),
            whole[0][1]}[random() % 6];
      };

  for (int i = 0; i < 40; ++i) {
    const Tensor whole = values[random() % values.size()];
    const Tensor other = pick();
    switch (random() % 8) {
      case 0:
        values.push_back(whole * other);
        break;
      case 1:
        values.push_back((other - whole).tanh());
        break;
      case 2:
        values.push_back(torch::where(whole > other, whole, 0.5));
        break;
      case 3:
        values.push_back(whole.clone());
        break;
      case 4:
        whole.add_(other.clone());
        break;
      case 5:
        other.mul_(0.5).clamp_(-2, 2);
        break;
      case 6:
        whole.slice(0, 0, {}, 2).copy_(whole[1].clone());
        break;
      default:  // the same twice, and once in vain
        values.push_back((whole + 1) * (whole + 1));
        whole.sigmoid();
    }
  }
  return torch::stack(std::vector(values.end() - 2, values.end())) + values[1];
}

}  // namespace

TEST_CASE("each formula gives LibTorch's bits, on one thread and on several") {
  const auto [name, function] = GENERATE(from_range(formulas()));
  const auto sizes =
      GENERATE(std::vector<int64_t>{3, 5}, std::vector<int64_t>{301, 131});
  CAPTURE(name, sizes);
  CHECK_THAT(check_function(function, sizes),
             ContainsSubstring(name) && !ContainsSubstring("aten::" + name));
}

TEST_CASE("random chains with views and writes keep their bits when fused") {
  const unsigned seed = GENERATE(range(0U, 30U));
  const int64_t size = std::array{3, 37, 190}[seed % 3];
  CAPTURE(seed);
  check_function([seed](const Tensor& a,
                        const Tensor& b) { return random_chain(a, b, seed); },
                 {size, size});
}

TEST_CASE("operations on other types keep their bits, through the dispatcher") {
  const auto type = GENERATE(torch::kDouble, torch::kBFloat16, torch::kLong);
  check_function(
      [type](const Tensor& a, const Tensor& b) {
        const Tensor x = a.nan_to_num(0, 9, -9).clamp(-9, 9).to(type);
        return torch::where(b > x[0][0], (x * 3) + 1, b);
      },
      {4, 9});
}

TEST_CASE("a bad label is an error on a replayed step too") {
  Session<> session(on_cpu(quiet(R"({"trainer": {"compile": "strict"}})")),
                    [](Probe&) {});
  session.train(10);
  const int calls = session.model->calls;
  const Batch batch = batch_for(0);
  batch["y"][2] = 3;
  CHECK_THROWS_WITH(session.step(batch),
                    ContainsSubstring("Target 3 is out of bounds"));
  CHECK(session.model->calls == calls);
}
