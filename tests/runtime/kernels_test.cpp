// Each tuned kernel against the stock one that it stands in for.
#include <thread>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <levin/runtime/kernels/bernoulli.h>
#include <levin/runtime/matmul.h>
#include <levin/runtime/onednn.h>
#include <levin/runtime/tuning.h>

#include "support/testing.h"
#include "vector_width.h"

using namespace testing;
using levin::detail::Tuning;

namespace {

levin::detail::TuningOptions with_onednn() {
  if (!levin::detail::has_onednn()) {
    SKIP("oneDNN is not installed");
  }
  return {.onednn_matmul = true, .small_matmul = false};
}

void check_same_bits(const std::function<std::vector<Tensor>()>& compute) {
  const auto stock = compute();
  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  const auto tuned = compute();
  for (size_t i = 0; i < stock.size(); ++i) {
    CAPTURE(i);
    CHECK(gap(tuned[i], stock[i]) == 0);
  }
}

}  // namespace

TEST_CASE("products match the stock ones for every layout, alpha and beta") {
  const bool uses_onednn = GENERATE(false, true);
  Tuning tuning(uses_onednn ? with_onednn() : levin::detail::TuningOptions());
  const VectorWidth width(uses_onednn ? 0 : GENERATE(0, 1, 2));

  // oneDNN's are left whole, cut into rows, and cut into columns.
  const int64_t rows = GENERATE(1, 7, 167);
  const int64_t columns = GENERATE(1, 3, 70, 201);
  const auto layouts = [](int64_t rows, int64_t columns) {
    return std::vector{
        torch::randn({rows, columns}), torch::randn({columns, rows}).t(),
        torch::randn({rows, 2 * columns}).slice(1, 1, 2 * columns, 2),
        torch::randn({rows, columns + 3}).slice(1, 3),
        torch::randn({1, columns}).expand({rows, columns})};
  };
  const auto check = [&](const std::function<Tensor()>& product) {
    const Tensor stock = product();
    const Tuning::Scope scope(tuning);
    CHECK(gap(product(), stock) < 1e-3);
  };

  const CapturedErrors warnings;
  for (const auto& left : layouts(rows, 65)) {
    for (const auto& right : layouts(65, columns)) {
      check([&] { return left.mm(right); });
      check([&] {
        return left.expand({3, rows, 65})
            .bmm(right.repeat({3, 1, 1}).mT().contiguous().mT());
      });
      for (const auto& addend :
           {torch::randn({columns}), torch::randn({rows, 1}),
            torch::randn({rows, columns})}) {
        check([&] { return torch::addmm(addend, left, right); });
        check([&] { return torch::addmm(addend, left, right, 0.5, -2); });
        check([&] { return torch::addmm(addend * NAN, left, right, 0, 1); });
        check([&] {
          return torch::baddbmm(addend, left.unsqueeze(0), right.unsqueeze(0),
                                2, 3);
        });
      }
    }
  }
  check([] { return torch::ones({70, 0}).mm(torch::ones({0, 70})); });

  const Tuning::Scope scope(tuning);
  CHECK_THROWS_WITH(torch::ones({70, 71}).mm(torch::ones({70, 70})),
                    ContainsSubstring("cannot be multiplied"));
  CHECK(warnings.text().empty());
}

TEST_CASE("several threads multiply at once, on oneDNN") {
  const auto options = with_onednn();
  std::array<int, 2> right_answers{};
  const auto work = [&](size_t thread) {
    Tuning tuning(options);
    const Tuning::Scope scope(tuning);
    for (int64_t rows = 64; rows < 164; ++rows) {
      const auto left = torch::randn({rows, 128});
      const auto right = torch::randn({128, 64});
      const auto direct = levin::detail::onednn_matmul(left, right, {}, 0, 1);
      const auto exact = left.to(torch::kDouble).mm(right.to(torch::kDouble));
      if (direct.equal(left.mm(right)) && gap(direct, exact) < 1e-3) {
        ++right_answers[thread];
      }
    }
  };
  {
    const std::jthread first(work, 0);
    const std::jthread second(work, 1);
  }
  CHECK(right_answers[0] == 100);
  CHECK(right_answers[1] == 100);
}

TEST_CASE("max-pooling gives the stock bits, with ties, NaN and overlaps") {
  const int64_t channels = GENERATE(3, 13, 32);
  const auto window =
      GENERATE(std::vector<int64_t>{2}, std::vector<int64_t>{3, 2});
  const auto stride =
      GENERATE(std::vector<int64_t>{}, std::vector<int64_t>{1, 2},
               std::vector<int64_t>{1});
  const int64_t padding = GENERATE(0, 1);
  const auto layout =
      GENERATE(at::MemoryFormat::ChannelsLast, at::MemoryFormat::Contiguous);
  const VectorWidth width(GENERATE(0, 1, 2));

  auto images =
      torch::randint(-2, 3, {4, channels, 9, channels + 9}).to(torch::kFloat);
  images.masked_fill_(torch::rand_like(images) < 0.02, NAN);
  images[0].fill_(-INFINITY);
  images = images.contiguous(layout).requires_grad_();

  check_same_bits([&] {
    const auto [maxima, pixels] =
        torch::max_pool2d_with_indices(images, window, stride, padding);
    const auto weights =
        torch::arange(maxima.numel(), torch::kFloat).view(maxima.sizes());
    return std::vector{maxima, pixels,
                       torch::autograd::grad({maxima}, {images}, {weights})[0]};
  });

  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  CHECK_THROWS_WITH(torch::max_pool2d(images, 20),
                    ContainsSubstring("too small"));
}

// The tuned path steps aside if its draws differ from the stock ones. So wrong
// draws would pass the comparison below, and are checked here by arithmetic.
TEST_CASE("a Bernoulli draw compares 53 bits of the generator with p") {
  const double probability = GENERATE(1e-3, 0.1, 0.5, 1.0);
  const int64_t drawn_before = GENERATE(0, 1, 623, 624);
  constexpr int64_t kDraws = 5001;
  const auto generator = [&] {
    auto made = at::detail::createCPUGenerator(5);
    for (int64_t i = 0; i < drawn_before; ++i) {
      made.get<at::CPUGeneratorImpl>()->random();
    }
    return made;
  };

  const at::Generator by_hand = generator();
  std::vector<float> draws;
  for (int64_t i = 0; i < kDraws; ++i) {
    const uint64_t bits = by_hand.get<at::CPUGeneratorImpl>()->random64();
    const double uniform = std::ldexp(bits % (uint64_t{1} << 53), -53);
    draws.push_back(uniform < probability ? 1 : 0);
  }
  const Tensor expected = torch::tensor(draws);

  const at::Generator own = generator();
  const Tensor mask = torch::empty({kDraws});
  levin::detail::fill_bernoulli(mask, probability, own);
  CHECK(mask.equal(expected));
  CHECK(own.get_state().equal(by_hand.get_state()));

  // Where LibTorch draws like this too, the tuned kernel must be in use.
  const at::Generator stock = generator();
  const bool is_stock_alike =
      torch::empty({kDraws}).bernoulli_(probability, stock).equal(expected) &&
      stock.get_state().equal(by_hand.get_state());
  CHECK(levin::detail::bernoulli_matches_stock() == is_stock_alike);

  const Tuning tuning({});
  CHECK(c10::Dispatcher::singleton()
            .findSchemaOrThrow("aten::bernoulli_", "float")
            .hasKernelForDispatchKey(c10::DispatchKey::BackendSelect));
}

TEST_CASE(
    "dropout draws the stock masks, and leaves the generator as stock does") {
  const double probability = GENERATE(0.0, 1e-3, 0.1, 0.5, 1.0);
  const int64_t drawn_before = GENERATE(0, 1, 623, 624);

  check_same_bits([&] {
    torch::manual_seed(5);
    torch::rand({drawn_before});
    return std::vector{
        torch::empty({312}).bernoulli_(probability),
        torch::empty({71, 99}).t().bernoulli_(probability),
        torch::empty({71, 99}).slice(1, 5).bernoulli_(probability),
        torch::dropout(torch::ones({5001}), probability, true),
        at::detail::getDefaultCPUGenerator().get_state()};
  });
}

TEST_CASE("routines treat NaN, infinity and zero as the stock kernels do") {
  const VectorWidth width(GENERATE(0, 1, 2));
  const float most = std::numeric_limits<float>::max();
  const Tensor special = torch::tensor(
      {0.0F,   -0.0F,   INFINITY, -INFINITY, NAN,    most,   -most,
       1e-40F, -1e-40F, 1e-20F,   1.0F,      -1.0F,  0.625F, 88.7F,
       88.8F,  -88.8F,  -103.0F,  -105.0F,   104.0F, 1e4F});
  const Tensor pairs = torch::cartesian_prod({special, special});
  const auto compute = [&] {
    return std::vector{special.exp(),
                       special.log(),
                       special.sqrt(),
                       special.tanh(),
                       special.sigmoid(),
                       pairs.softmax(1),
                       pairs.log_softmax(1),
                       pairs.sum(1),
                       at::tanh_backward(special, special)};
  };

  const auto stock = compute();
  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  const auto tuned = compute();
  for (size_t i = 0; i < stock.size(); ++i) {
    const Tensor differs =
        ~tuned[i].isclose(stock[i], 1e-6, 1e-38, /*equal_nan=*/true);
    CAPTURE(i, tuned[i].index({differs}), stock[i].index({differs}));
    CHECK_FALSE(differs.any().item<bool>());
  }
  CHECK(tuned[3].signbit().slice(0, 0, 4).equal(
      special.signbit().slice(0, 0, 4)));
}

TEST_CASE("routines leave bad calls to the stock kernels' errors") {
  const auto call = GENERATE(values<std::function<void()>>(
      {[] { torch::ones({2, 3}).sum(2); },
       [] { torch::ones({2, 3}).sum({1, -1}); },
       [] { torch::ones({2, 3}).softmax(2); },
       [] {
         torch::addmm(torch::ones({3}), torch::ones({2, 2}),
                      torch::ones({2, 2}));
       },
       [] { torch::nll_loss(torch::ones({2, 3}), torch::tensor({0, 3})); },
       [] { torch::nll_loss(torch::ones({2, 3}), torch::tensor({-1, 0})); },
       [] { at::tanh_backward(torch::ones({2}), torch::ones({3})); }}));
  const auto message = [&] {
    try {
      call();
    } catch (const c10::Error& error) {
      return c10::str(typeid(error).name(), error.msg());
    }
    return std::string();
  };

  const std::string stock = message();
  REQUIRE_FALSE(stock.empty());
  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  CHECK(message() == stock);
}
