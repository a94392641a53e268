// A WGAN-GP. The module only generates: the adversarial plugin in config.json
// trains the critic, and turns its scores into the generator's loss.
#include <levin/levin.h>

#include "../images.h"

namespace {

namespace nn = torch::nn;

constexpr int64_t kNoise = 64;
constexpr int64_t kPixels = int64_t{28} * 28;

nn::LeakyReLU leaky_relu() {
  return nn::LeakyReLU(nn::LeakyReLUOptions().negative_slope(0.2));
}

class Generator : public levin::Module {
 public:
  Generator() { offer("critic", critic_); }

  levin::Step training_step(const levin::Batch& batch) override {
    return {.output = generate(
                torch::randn({batch.size(), kNoise}, sample_noise_.options()))};
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    auto step = training_step(batch);
    const auto gap = critic_->forward(batch["x"]).mean() -
                     critic_->forward(step.output).mean();
    log(run().stage() == levin::Stage::kTest ? "test_critic_gap"
                                             : "val_critic_gap",
        gap, {.prog_bar = true});
    return step;
  }

  // In these two hooks the weights are the moving average that the config asks
  // for.
  void on_validation_epoch_end(levin::Run& run) override {
    if (!run.sanity_checking() && run.group().rank() == 0) {
      run.log_image("samples",
                    draw(run, "epoch_" + std::to_string(run.current_epoch())));
    }
  }

  void on_fit_end(levin::Run& run) override {
    if (run.group().rank() == 0) {
      draw(run, "final");
      std::cerr << "The samples are in " << (run.log_dir() / "samples").string()
                << '\n';
    }
  }

 private:
  torch::Tensor draw(levin::Run& run, const std::string& name) {
    auto grid = levin::image_grid(generate(sample_noise_), /*columns=*/12);
    levin::write_png(run.log_dir() / "samples" / (name + ".png"), grid);
    return grid;
  }

  torch::Tensor generate(const torch::Tensor& noise) {
    return generator_->forward(noise).view({-1, 1, 28, 28});
  }

  nn::Sequential generator_ = register_module(
      "generator", nn::Sequential(nn::Linear(kNoise, 256), leaky_relu(),
                                  nn::Linear(256, 512), leaky_relu(),
                                  nn::Linear(512, kPixels), nn::Sigmoid()));
  nn::Sequential critic_{nn::Flatten(), nn::Linear(kPixels, 256),
                         leaky_relu(),  nn::Linear(256, 256),
                         leaky_relu(),  nn::Linear(256, 1)};

  // The same noise each time, so that one can watch the samples sharpen.
  torch::Tensor sample_noise_ =
      register_buffer("portrait_noise", torch::randn({72, kNoise}));
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Generator, Images>(argc, argv);
}
