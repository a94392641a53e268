#include "graphs.h"

using namespace testing;

TEST_CASE("a masked loss is the unpadded loss, though the padding is NaN") {
  using Masked = decltype(&levin::masked_l1_loss);
  using Plain = Tensor (*)(const Tensor&, const Tensor&, int64_t);
  const Plain cross_entropy = [](const Tensor& x, const Tensor& y,
                                 int64_t how) {
    return at::cross_entropy_loss(x, y, {}, how);
  };
  const auto [name, masked, plain] =
      GENERATE_COPY(table<std::string, Masked, Plain>(
          {{"l1", levin::masked_l1_loss, at::l1_loss},
           {"mse", levin::masked_mse_loss, at::mse_loss},
           {"labels", levin::masked_cross_entropy, cross_entropy},
           {"soft labels", levin::masked_cross_entropy, cross_entropy},
           {"bce", levin::masked_binary_cross_entropy,
            +[](const Tensor& x, const Tensor& y, int64_t how) {
              return at::binary_cross_entropy(x, y, {}, how);
            }},
           {"bce with logits", levin::masked_binary_cross_entropy_with_logits,
            +[](const Tensor& x, const Tensor& y, int64_t how) {
              return at::binary_cross_entropy_with_logits(x, y, {}, {}, how);
            }}}));
  const int64_t reduction = GENERATE(at::Reduction::Mean, at::Reduction::Sum);
  // Nodes, and then the tokens of two sequences.
  const auto mask =
      placed(GENERATE("[1, 0, 1, 1, 0]", "[[1, 1, 1], [1, 0, 0]]")) > 0;
  CAPTURE(name, reduction, mask.dim());

  torch::manual_seed(0);
  auto shape = mask.sizes().vec();
  shape.push_back(3);
  const auto padded = [&] {
    return torch::rand(shape, torch::kDouble)
        .to(device())
        .masked_fill(~mask.unsqueeze(-1), NAN);
  };
  const auto input = padded().requires_grad_();
  const auto target =
      name == "labels"
          ? torch::randint(3, mask.sizes()).to(device()).masked_fill(~mask, 99)
          : padded();

  const auto found = masked(input, target, mask, reduction);
  const auto wanted =
      plain(input.index({mask}), target.index({mask}), reduction);
  CHECK(found.item<double>() == near(wanted.item<double>()));
  CHECK(gap(torch::autograd::grad({found}, {input})[0],
            torch::autograd::grad({wanted}, {input})[0]) < 1e-12);

  const auto nothing =
      masked(input, target, torch::zeros_like(mask), reduction);
  CHECK(nothing.item<double>() == 0);
  CHECK(torch::autograd::grad({nothing}, {input})[0].eq(0).all().item<bool>());
}

TEST_CASE("a masked loss refuses shapes that would broadcast") {
  const auto x = torch::ones({4, 1});
  const auto mask = torch::ones({4}, torch::kBool);
  CHECK_THROWS_WITH(levin::masked_mse_loss(x, torch::ones({4}), mask),
                    ContainsSubstring("the target is float32[4]"));
  CHECK_THROWS_WITH(levin::masked_l1_loss(x, x, mask.slice(0, 1)),
                    ContainsSubstring("the mask is bool[3]"));
}
