// A whole program, for the tests and scripts that signal and kill one.
#include "../support/noisy_model.h"

namespace {

/// With "steers", its hooks also freeze a layer for a while and set the rate.
class Steered : public testing::NoisyModel {
 public:
  explicit Steered(const levin::Options& options)
      : steers_(options.find<bool>("steers").value_or(false)) {}

  void on_train_batch_end(levin::Run& run, const levin::Step&,
                          const levin::Batch&) override {
    const int64_t step = run.global_step();
    if (steers_ && (step == 3 || step == 8)) {
      named_parameters()["net.0.weight"].requires_grad_(step == 8);
    }
    if (steers_ && step == 5) {
      run.optimizers()[0].set_lr(0.003);
    }
  }

 private:
  bool steers_;
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Steered, testing::NoisyData>(argc, argv);
}
