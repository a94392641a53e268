// A side's half of the talk with bench.py. See turns.py.
#pragma once

#include <chrono>
#include <cstdint>
#include <iomanip>
#include <iostream>
#include <string>

#include <torch/cuda.h>
#include <torch/types.h>

namespace bench {

class Turns {
 public:
  explicit Turns(torch::Device device = torch::kCPU) : device_(device) {}

  void step_done() {
    if (first_step_at_ == 0) {
      first_step_at_ = now();
    }
    ++steps_;
  }

  /// Reports the epoch, and waits for the next turn. False if there is none.
  bool epoch_done(double loss) {
    if (device_.is_cuda()) {
      torch::cuda::synchronize();
    }
    std::cout << std::setprecision(15) << R"({"seconds": )" << now() - start_
              << R"(, "steps": )" << steps_ << R"(, "loss": )" << loss
              << R"(, "first_step_at": )" << first_step_at_ << "}\n"
              << std::flush;
    std::string line;
    const bool goes_on = static_cast<bool>(std::getline(std::cin, line));
    steps_ = 0;
    start_ = now();
    return goes_on;
  }

 private:
  static double now() {
    return std::chrono::duration<double>(
               std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }

  torch::Device device_;
  double start_ = now();
  double first_step_at_ = 0;
  int64_t steps_ = 0;
};

}  // namespace bench
