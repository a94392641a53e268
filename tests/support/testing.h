// What most tests need.
#pragma once

#include <functional>
#include <iostream>
#include <sstream>
#include <string>

// This goes first, so that Catch2's CHECK replaces LibTorch's.
// clang-format off
#include <levin/levin.h>
// clang-format on

#include <catch2/catch_approx.hpp>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "support/files.h"
#include "support/process.h"

namespace testing {

using Catch::Matchers::ContainsSubstring;
using levin::Batch;
using levin::Options;
using levin::Step;
using torch::Tensor;

inline fs::path source_dir() {
  return SOURCE_DIR;
}
inline fs::path build_dir() {
  return BUILD_DIR;
}

inline Options json(std::string_view text) {
  return Options::parse(text);
}

/// A float64 tensor from JSON: numbers("[[1, 2], [3, 4]]").
inline Tensor numbers(std::string_view text) {
  return json(text).as<Tensor>();
}

/// The device that "accelerator": "auto" picks: a GPU, the simulated
/// accelerator, or else the CPU.
inline at::Device device() {
  return at::accelerator::deviceCount() > 0
             ? at::Device(at::accelerator::getAccelerator().value(), 0)
             : at::Device(at::kCPU);
}

/// numbers(), on that device.
inline Tensor placed(std::string_view text) {
  return numbers(text).to(device());
}

inline Batch placed(const Batch& batch) {
  Batch moved = batch;
  for (const auto& [name, field] : batch.fields()) {
    moved.set(name, field.to(device()));
  }
  return moved;
}

/// What a script in tests/reference got from the real peer.
inline Options expected(const std::string& name) {
  return Options::load(source_dir() / "tests/reference/expected" /
                       (name + ".json"));
}

inline Catch::Approx near(double value, double tolerance = 1e-12) {
  return Catch::Approx(value).epsilon(tolerance).margin(tolerance);
}

/// The largest difference, or infinity if the shapes differ. NaN only equals
/// NaN. The tensors may be on different devices.
inline double gap(const Tensor& first, const Tensor& second) {
  const Tensor a = first.cpu();
  const Tensor b = second.cpu();
  if (a.sizes() != b.sizes() || !a.isnan().equal(b.isnan())) {
    return INFINITY;
  }
  return a.numel() == 0 ? 0
                        : (a.to(torch::kDouble) - b.to(torch::kDouble))
                              .nan_to_num(0)
                              .abs()
                              .max()
                              .item<double>();
}

/// A config for one epoch that writes and draws nothing, with `more` on top.
inline Options quiet(std::string_view more = "{}") {
  return json(R"({"seed": 1, "trainer": {"max_epochs": 1, "logger": false,
                  "enable_checkpointing": false, "enable_progress_bar": false,
                  "enable_model_summary": false, "num_sanity_val_steps": 0}})")
      .merged(json(more));
}

/// The same, but with a CSV log and checkpoints under `root`.
inline Options writing_to(const fs::path& root, std::string_view more = "{}") {
  return quiet(
             R"({"trainer": {"logger": "csv", "enable_checkpointing": true}})")
      .with("trainer.default_root_dir", root.string())
      .merged(json(more));
}

/// For a test of something that only the CPU has.
inline Options on_cpu(const Options& config) {
  return config.with("trainer.accelerator", "cpu");
}

/// Collects what is written to std::cerr while it lives.
class CapturedErrors {
 public:
  CapturedErrors() : before_(std::cerr.rdbuf(text_.rdbuf())) {}
  CapturedErrors(const CapturedErrors&) = delete;
  CapturedErrors& operator=(const CapturedErrors&) = delete;
  ~CapturedErrors() { std::cerr.rdbuf(before_); }

  std::string text() const { return text_.str(); }

 private:
  std::ostringstream text_;
  std::streambuf* before_;
};

/// A module with one float64 weight, w, which starts at 0. By default the loss
/// is w * mean(x), so its gradient is the batch's mean.
class Scalar : public levin::Module {
 public:
  Scalar() = default;
  Scalar(const Scalar&) = delete;
  Scalar& operator=(const Scalar&) = delete;

  Step training_step(const Batch& batch) override { return step(batch); }
  Step validation_step(const Batch& batch) override { return step(batch); }
  double value() const { return w.item<double>(); }

  Tensor w = register_parameter("w", torch::zeros({}, torch::kDouble));
  std::function<Step(const Batch&)> step = [this](const Batch& batch) {
    return Step{.loss = (w * batch["x"]).mean(), .output = w * batch["x"]};
  };
};

/// Batches of the field "x", in order.
inline levin::TensorLoader loader_of(std::string_view values,
                                     int64_t batch_size = 1) {
  return levin::TensorLoader({{"x", numbers(values)}},
                             {.batch_size = batch_size});
}

inline Batch digits() {
  static const Batch all = [] {
    const auto table =
        levin::read_csv(source_dir() / "examples/data/digits.csv");
    return Batch{{"x", table.numbers_except({"label"}) / 16},
                 {"y", table.labels("label").codes}};
  }();
  return all;
}

/// Sets a module's parameters from an object of name: values.
inline void set_weights(const torch::nn::Module& module,
                        const Options& weights) {
  const torch::NoGradGuard no_grad;
  for (const auto& parameter : module.named_parameters()) {
    parameter->copy_(weights.get<Tensor>(parameter.key()));
  }
}

inline double weight_gap(const torch::nn::Module& module,
                         const Options& weights) {
  double largest = 0;
  for (const auto& parameter : module.named_parameters()) {
    largest = std::max(
        largest, gap(parameter.value(), weights.get<Tensor>(parameter.key())));
  }
  return largest;
}

inline double weight_gap(const torch::nn::Module& a,
                         const torch::nn::Module& b) {
  double largest = 0;
  for (const auto& parameter : a.named_parameters()) {
    largest = std::max(
        largest, gap(parameter.value(), b.named_parameters()[parameter.key()]));
  }
  return largest;
}

}  // namespace testing
