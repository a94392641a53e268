// Benchmarks that compare Levin with itself.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/levin.h>

namespace bench {

void study_overhead();
void study_sweep();
void study_scaling();

/// A part of the scaling study.
void show_large_jobs();

inline double seconds_of(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start)
      .count();
}

inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Times two sides in turns, so that both meet the same noise. Gives the median
/// of `compare` over the rounds.
inline double in_turns(int rounds, const std::function<void()>& first,
                       const std::function<void()>& second,
                       const std::function<double(double, double)>& compare) {
  std::vector<double> values;
  for (int round = 0; round < rounds; ++round) {
    const double first_seconds = seconds_of(first);
    values.push_back(compare(first_seconds, seconds_of(second)));
  }
  return median(values);
}

/// Classifies the field "x" with any network.
class Classifier : public levin::Module {
 public:
  explicit Classifier(const torch::nn::Sequential& net)
      : net_(register_module("net", net)) {}

  levin::Step training_step(const levin::Batch& batch) override {
    const auto scores = net_->forward(batch["x"]);
    return {.loss = torch::cross_entropy_loss(scores, batch["y"]),
            .output = scores};
  }

 private:
  torch::nn::Sequential net_;
};

/// Samples of two classes, with `sizes` as the sizes of "x".
inline levin::Batch random_samples(const std::vector<int64_t>& sizes) {
  return {{"x", torch::randn(sizes)}, {"y", torch::randint(2, {sizes[0]})}};
}

/// One epoch with the default loggers, which write under the working folder.
inline levin::Options logged_epoch() {
  return levin::Options::parse(R"({"seed": 0, "trainer": {
      "max_epochs": 1, "enable_checkpointing": false,
      "enable_progress_bar": false, "enable_model_summary": false}})");
}

}  // namespace bench
