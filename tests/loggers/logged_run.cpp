// A whole program, for the tests and scripts that kill one or start its ranks.
// What it logs follows from the step by arithmetic.
#include <csignal>

#include <levin/levin.h>

namespace {

using levin::Batch;
using levin::Step;

class Talker : public levin::Module {
 public:
  explicit Talker(const levin::Options& options)
      : names_(options.get<std::vector<std::string>>("names", {})),
        text_(options.get("text", "")),
        kill_at_(options.get<int64_t>("kill_at", -1)),
        fail_at_(options.get<int64_t>("fail_at", -1)) {
    options.find<std::string>("note");
  }

  Step training_step(const Batch& batch) override {
    const int64_t step = run().global_step();
    if (step == kill_at_) {
      std::raise(SIGKILL);
    }
    if (step == fail_at_) {
      throw std::runtime_error("the model gives up");
    }

    log("third", static_cast<double>(step) / 3);
    for (double index = 0; const std::string& name : names_) {
      log(name, index++);
    }
    constexpr std::array kOddities = {NAN, INFINITY, -INFINITY};
    log("odd", kOddities.at(step % 3));
    if (!text_.empty() && step % 4 == 0) {
      run().log_text("sample", text_);
      run().log_image("picture",
                      torch::arange(18, torch::kByte).view({3, 2, 3}));
    }
    return {.loss = (weight_ * batch["x"]).mean(),
            .output = weight_ * batch["x"]};
  }

  Step test_step(const Batch& batch) override {
    return {.loss = 7 * batch["x"].mean()};
  }

 private:
  std::vector<std::string> names_;
  std::string text_;
  int64_t kill_at_;
  int64_t fail_at_;
  torch::Tensor weight_ = register_parameter("weight", torch::zeros({1}));
};

class Ones : public levin::DataModule {
 public:
  std::unique_ptr<levin::Loader> train_dataloader() override { return make(); }
  std::unique_ptr<levin::Loader> test_dataloader() override { return make(); }

 private:
  /// Four batches.
  static std::unique_ptr<levin::Loader> make() {
    return std::make_unique<levin::TensorLoader>(
        levin::TensorLoader({{"x", torch::ones({8})}}, {.batch_size = 2}));
  }
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Talker, Ones>(argc, argv);
}
