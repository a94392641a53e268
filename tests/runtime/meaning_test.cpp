// By default, speed changes no meaning, and costs no accuracy.
#include <random>
#include <thread>

#include <torch/jit.h>

#include <levin/runtime/tuning.h>

#include "support/testing.h"
#include "vector_width.h"

using namespace testing;

namespace {

using Computation = std::function<Tensor(const std::vector<Tensor>&)>;

/// Runs `work` in a training step of a run with the default settings.
void in_a_step(const std::function<void()>& work) {
  Scalar model;
  model.step = [&](const Batch&) {
    work();
    return Step{.loss = model.w * 1};
  };
  levin::Trainer(on_cpu(quiet())).fit(model, loader_of("[1]"));
}

/// Values as real data has them: far from zero, mostly zero, or huge.
Tensor awkward(const std::string& kind, const std::vector<int64_t>& sizes) {
  const Tensor noise = torch::randn(sizes);
  if (kind == "offset") {
    return 288 + (3 * noise);
  }
  return kind == "sparse" ? noise * (torch::rand(sizes) < 0.02) : noise * 1e6;
}

/// The result, and then the gradient of each input.
std::vector<Tensor> with_gradients(const Computation& compute,
                                   std::vector<Tensor> inputs,
                                   at::ScalarType type) {
  for (Tensor& input : inputs) {
    input = input.detach().to(type).requires_grad_();
  }
  const Tensor result = compute(inputs);
  const Tensor slopes =
      torch::arange(result.numel(), torch::kDouble).sin().view(result.sizes());
  auto all = torch::autograd::grad({result}, inputs, {slopes.to(type)});
  all.insert(all.begin(), result.detach());
  return all;
}

void check_as_accurate_as_stock(const Computation& compute,
                                const std::vector<Tensor>& inputs) {
  const auto exact = with_gradients(compute, inputs, torch::kDouble);
  const auto stock = with_gradients(compute, inputs, torch::kFloat);
  std::vector<Tensor> tuned;
  in_a_step([&] { tuned = with_gradients(compute, inputs, torch::kFloat); });

  for (size_t i = 0; i < exact.size(); ++i) {
    CAPTURE(i);
    const auto error = [&](const Tensor& found) {
      return (found - exact[i]).norm().item<double>();
    };
    const double rounding = 6e-8 * exact[i].norm().item<double>();
    CHECK(error(tuned[i]) <= (2 * error(stock[i])) + rounding);
    CHECK(tuned[i].strides() == stock[i].strides());
  }
}

}  // namespace

TEST_CASE("tuned kernels are as accurate as the stock ones, on awkward data") {
  const std::string kind = GENERATE("offset", "sparse", "large");
  const unsigned seed = GENERATE(range(0U, 4U));
  CAPTURE(kind, seed);
  torch::manual_seed(seed);
  std::mt19937 random(seed);
  const auto size = [&](int64_t most) {
    return 4 + static_cast<int64_t>(random() % most);
  };

  const int64_t inner = size(3000);
  const int64_t columns = size(200);
  SECTION("a linear layer") {
    check_as_accurate_as_stock(
        [](const auto& in) { return torch::linear(in[0], in[1], in[2]); },
        {awkward(kind, {size(300), inner}), torch::randn({columns, inner}),
         torch::randn({columns})});
  }
  SECTION("a batch of products") {
    check_as_accurate_as_stock(
        [](const auto& in) { return torch::bmm(in[0], in[1]); },
        {awkward(kind, {3, size(60), inner}),
         awkward(kind, {3, inner, columns})});
  }
  SECTION("softmax") {
    check_as_accurate_as_stock(
        [](const auto& in) { return in[0].softmax(1) + in[0].log_softmax(0); },
        {awkward(kind, {size(30), size(30)})});
  }
  SECTION("pooling") {
    check_as_accurate_as_stock(
        [](const auto& in) { return torch::max_pool2d(in[0], 3, 2); },
        {awkward(kind, {4, size(40), size(20), size(20)})
             .contiguous(at::MemoryFormat::ChannelsLast)});
  }
  SECTION("a convolution and a norm layer") {
    check_as_accurate_as_stock(
        [seed](const auto& in) {
          const Tensor y = torch::conv2d(in[0], in[1]);
          return seed % 2 == 0 ? torch::group_norm(y, 4)
                               : torch::batch_norm(y, {}, {}, {}, {}, true, 0.1,
                                                   1e-5, false);
        },
        {awkward(kind, {8, 3, 66, 66}), torch::randn({32, 3, 3, 3})});
  }
}

TEST_CASE("the routines for small calls are as accurate as the stock kernels") {
  const std::string kind = GENERATE("offset", "sparse", "large");
  const unsigned seed = GENERATE(range(0U, 6U));
  const VectorWidth width(static_cast<int>(seed % 3));
  CAPTURE(kind, seed);
  torch::manual_seed(seed);
  std::mt19937 random(seed);
  const auto size = [&](int64_t most) {
    return 8 + static_cast<int64_t>(random() % most);
  };

  SECTION("products") {
    for (const auto& [rows, columns] : {std::pair{size(60), size(60)},
                                        {size(200), 1},
                                        {size(200), 2},
                                        {size(200), 5},
                                        {1, size(200)},
                                        {3, size(200)},
                                        {6, size(200)}}) {
      const int64_t inner = size(500);
      CAPTURE(rows, inner, columns);
      check_as_accurate_as_stock(
          [](const auto& in) { return torch::linear(in[0], in[1], in[2]); },
          {awkward(kind, {rows, inner}), torch::randn({columns, inner}),
           torch::randn({columns})});
    }
  }
  SECTION("sums") {
    for (const auto& over : std::vector<std::vector<int64_t>>{
             {}, {0}, {1}, {-1}, {0, 1}, {2, 1}, {0, 2}}) {
      CAPTURE(over);
      const Tensor x = awkward(kind, {size(20), size(20), size(30)});
      check_as_accurate_as_stock(
          [&](const auto& in) { return in[0].sum(over); }, {x});
      check_as_accurate_as_stock(
          [&](const auto& in) { return in[0].mean(over, /*keepdim=*/true); },
          {x});
    }
  }
  SECTION("losses") {
    const Tensor scores = awkward(kind, {size(50), size(25)});
    const Tensor labels = torch::randint(8, {scores.size(0)});
    check_as_accurate_as_stock(
        [&](const auto& in) {
          return torch::cross_entropy_loss(in[0], labels, {},
                                           at::Reduction::Mean,
                                           /*ignore_index=*/2);
        },
        {scores});
    check_as_accurate_as_stock([](const auto& in) { return in[0].softmax(1); },
                               {scores});
    check_as_accurate_as_stock(
        [](const auto& in) { return torch::mse_loss(in[0], in[1]); },
        {scores, torch::randn_like(scores)});
  }
  SECTION("functions") {
    for (const auto function :
         {at::exp, at::log, at::sqrt, at::sigmoid, at::tanh}) {
      for (const double scale : {1e-4, 0.3, 3.0}) {
        const Tensor x = torch::randn({size(2000)}) * scale;
        const bool is_partial = function == at::log || function == at::sqrt;
        check_as_accurate_as_stock(
            [&](const auto& in) { return function(in[0]); },
            {is_partial ? x.abs() : x});
      }
    }
  }
}

TEST_CASE("Winograd's convolutions are as accurate as the stock ones") {
  const std::string kind = GENERATE("offset", "sparse", "large", "rectified");
  const int level = GENERATE(0, 1, 2);
  const VectorWidth width(level);
  CAPTURE(kind, level);
  torch::manual_seed(level);

  // Odd sizes, a last panel that is not full, and either layout.
  const int64_t inputs = std::array{80, 64, 144}[level];
  const int64_t outputs = std::array{64, 208, 128}[level];
  const std::vector<int64_t> sizes = {3L * at::get_num_threads(), inputs,
                                      13 + level, 19};
  const Tensor x =
      kind == "rectified" ? torch::randn(sizes).relu() : awkward(kind, sizes);
  const Tensor filters = torch::randn({outputs, inputs, 3, 3});
  const int64_t padding = level % 2;
  check_as_accurate_as_stock(
      [&](const auto& in) {
        return torch::conv2d(in[0], in[1], in[2], 1, padding);
      },
      {level == 1 ? x.contiguous(at::MemoryFormat::ChannelsLast) : x, filters,
       torch::randn({outputs})});

  // Other bits show that the stock kernel was not simply compared with itself.
  const Tensor stock = torch::conv2d(x, filters);
  in_a_step([&] {
    CHECK(torch::conv2d(x, filters).equal(stock) == (kind == "sparse"));
  });
}

TEST_CASE("a convolution keeps its infinities, its masks and its errors") {
  Tensor x = torch::randn({4L * at::get_num_threads(), 64, 16, 16});
  Tensor filters = torch::randn({64, 64, 3, 3});
  SECTION("an infinity") {
    x[0][5][7][7] = INFINITY;
  }
  SECTION("a filter that must not see the row below") {
    filters.select(2, 2).zero_();
  }

  const Tensor stock = torch::conv2d(x, filters);
  in_a_step([&] {
    CHECK(torch::conv2d(x, filters).equal(stock));
    CHECK_THROWS_WITH(
        torch::conv2d(x, torch::randn_like(filters), torch::ones({3})),
        ContainsSubstring("expected bias to be"));
  });
}

TEST_CASE("a convolution's output has LibTorch's own layout and views") {
  in_a_step([] {
    const Tensor y = torch::conv2d(torch::randn({8, 3, 10, 10}),
                                   torch::randn({32, 3, 3, 3}));
    CHECK(y.is_contiguous());

    CHECK(y.as_strided({2}, {1}).equal(y[0][0][0].slice(0, 0, 2)));
    CHECK(y.view(torch::kDouble).size(3) == 4);
    CHECK(torch::real(torch::view_as_complex(y.view({-1, 2})))[1].equal(
        y[0][0][0][2]));
    CHECK(y.detach().resize_({2}).equal(y[0][0][0].slice(0, 0, 2)));

    Tensor flat;
    std::thread([&] { flat = y.view({8, -1}); }).join();
    y.fill_(5);
    CHECK(flat.min().item<double>() == 5);
    CHECK_THROWS_WITH(y.transpose(0, 1).view({-1}),
                      ContainsSubstring("view size is not compatible"));
  });
}

TEST_CASE("a thread that starts in a step computes denormals") {
  double half_of_smallest = 0;
  in_a_step([&] {
    std::thread([&] {
      const volatile float smallest = std::numeric_limits<float>::min();
      half_of_smallest = smallest / 2;
    }).join();
  });
  CHECK(half_of_smallest == std::ldexp(1, -127));
}

TEST_CASE("a TorchScript network in a module resumes to the same bits") {
  struct Scripted : levin::Module {
    Step training_step(const Batch& batch) override {
      return {.loss = script
                          ->run_method("loss", batch["x"].view({-1, 1, 8, 8}),
                                       filters, weight)
                          .toTensor()};
    }
    std::shared_ptr<torch::jit::CompilationUnit> script =
        torch::jit::compile(R"(
def loss(x, filters, weight):
    hidden = torch.tanh(torch.conv2d(x, filters) * 0.5 + 1) * 3
    pooled = torch.max_pool2d(torch.sigmoid(hidden) * hidden, [2, 2])
    return torch.mm(pooled.flatten(1), weight).sin().mean()
)");
    Tensor filters = register_parameter("filters", torch::randn({32, 1, 3, 3}));
    Tensor weight = register_parameter("weight", torch::randn({288, 10}));
  };
  const levin::TensorLoader data(digits(), {.batch_size = 64});
  const auto fit = [&](const TempDir& root, const std::string& steps) {
    levin::Trainer trainer(
        on_cpu(writing_to(root.path(), R"({"trainer": {"resume": "auto"}})"))
            .with("trainer.max_steps", steps));
    auto model = std::make_shared<Scripted>();
    trainer.fit(*model, data);
    return model;
  };

  const CapturedErrors notices;
  const TempDir unbroken;
  const TempDir broken;
  fit(broken, "5");
  CHECK(weight_gap(*fit(broken, "10"), *fit(unbroken, "10")) == 0);
}
