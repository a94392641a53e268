// A physics-informed network solves Burgers' equation, u_t + u u_x = nu u_xx,
// for x from -1 to 1. The wave starts as -sin(pi x) and steepens into a front.
// Training sees the equation alone, and the test sees the exact solution.
#include <numbers>

#include <levin/levin.h>

namespace {

namespace nn = torch::nn;
using std::numbers::pi;

constexpr double kViscosity = 0.05;

/// The Cole-Hopf solution, which is a weighted mean of the initial wave.
torch::Tensor exact_solution(const torch::Tensor& t, const torch::Tensor& x) {
  const auto z = torch::linspace(-6, 6, 241);
  const auto phase = pi * (x - ((4 * kViscosity * t).sqrt() * z));
  const auto log_weight = -z.square() - (phase.cos() / (2 * pi * kViscosity));
  return -(log_weight.softmax(1) * phase.sin()).sum(1, /*keepdim=*/true);
}

class Points : public levin::DataModule {
 public:
  explicit Points(const levin::Options& options)
      : batch_size_(options.get("batch_size", 128, levin::Range::at_least(1))) {
  }

  std::unique_ptr<levin::Loader> train_dataloader() override {
    constexpr int64_t kPoints = 32'768;
    return std::make_unique<levin::TensorLoader>(
        levin::Batch{{"t", torch::rand({kPoints, 1})},
                     {"x", (2 * torch::rand({kPoints, 1})) - 1}},
        levin::LoaderOptions{.batch_size = batch_size_, .shuffle = true});
  }

  std::unique_ptr<levin::Loader> test_dataloader() override {
    const auto grid = torch::cartesian_prod({torch::linspace(0, 1, 21),
                                             torch::linspace(-1, 1, 101)})
                          .chunk(2, 1);
    return std::make_unique<levin::TensorLoader>(
        levin::Batch{{"t", grid[0]},
                     {"x", grid[1]},
                     {"u", exact_solution(grid[0], grid[1])}},
        levin::LoaderOptions{.batch_size = batch_size_});
  }

 private:
  int batch_size_;
};

/// Each row of `values` depends on its own row of `input` alone, so the
/// gradient of their sum holds every derivative.
torch::Tensor derivative(const torch::Tensor& values,
                         const torch::Tensor& input) {
  return torch::autograd::grad({values.sum()}, {input}, {},
                               /*retain_graph=*/true, /*create_graph=*/true)[0];
}

class Burgers : public levin::Module {
 public:
  levin::Step training_step(const levin::Batch& batch) override {
    const auto t = batch["t"].detach().requires_grad_();
    const auto x = batch["x"].detach().requires_grad_();
    const auto u = solution(t, x);
    const auto u_x = derivative(u, x);
    const auto residual =
        derivative(u, t) + (u * u_x) - (kViscosity * derivative(u_x, x));
    return {.loss = residual.square().mean()};
  }

  levin::Step test_step(const levin::Batch& batch) override {
    const auto u = solution(batch["t"], batch["x"]);
    return {.loss = torch::l1_loss(u, batch["u"]), .output = u};
  }

 private:
  // This form meets the initial and boundary conditions whatever the weights
  // are, so the loss needs no terms for them.
  torch::Tensor solution(const torch::Tensor& t, const torch::Tensor& x) {
    const auto change = net_->forward(torch::cat({t, x}, 1));
    return (t * (1 - x.square()) * change) - (pi * x).sin();
  }

  nn::Sequential net_ = register_module(
      "net", nn::Sequential(nn::Linear(2, 32), nn::Tanh(), nn::Linear(32, 32),
                            nn::Tanh(), nn::Linear(32, 32), nn::Tanh(),
                            nn::Linear(32, 1)));
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Burgers, Points>(argc, argv);
}
