// The training step of the row "tiny", fused by hand for its exact shapes. It
// runs on one thread and allocates nothing, so it shows how fast a compiled
// step could be.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <random>

#include <experimental/simd>

namespace bench::fused {

using Vector = std::experimental::native_simd<float>;
constexpr int kLanes = Vector::size();

constexpr int kBatch = 32;
constexpr int kWidth = 64;
constexpr int kClasses = 10;
constexpr int kPaddedClasses = 16;  // so that a row is whole vectors

inline Vector load(const float* from) {
  return {from, std::experimental::vector_aligned};
}

inline void store(const Vector& values, float* to) {
  values.copy_to(to, std::experimental::vector_aligned);
}

template <int Rows, int Columns>
struct alignas(64) Matrix {
  float* operator[](int row) { return &values[row * Columns]; }
  const float* operator[](int row) const { return &values[row * Columns]; }

  std::array<float, size_t{Rows} * Columns> values{};
};

/// Multiplies a matrix of `Rows` rows, which left(row, column) reads, by
/// `right`. Hands each vector of the product to finish(row, column, vector)
/// while it is still in a register.
template <int Rows, int Depth, int Columns>
void multiply(auto left, const Matrix<Depth, Columns>& right, auto finish) {
  // A tile's sums fill half the registers, of which AVX-512 has twice as many.
  constexpr int kSums = kLanes == 16 ? 16 : 8;
  constexpr int kTileVectors = std::min(Columns / kLanes, kSums / 4);
  constexpr int kTileRows = std::min(kSums / kTileVectors, 8);

  for (int top = 0; top < Rows; top += kTileRows) {
    for (int first = 0; first < Columns; first += kTileVectors * kLanes) {
      std::array<Vector, size_t{kTileRows} * kTileVectors> sums{};
      for (int k = 0; k < Depth; ++k) {
#pragma GCC unroll 16
        for (int i = 0; i < kTileRows * kTileVectors; ++i) {
          sums[i] += left(top + (i / kTileVectors), k) *
                     load(&right[k][first + (i % kTileVectors * kLanes)]);
        }
      }
#pragma GCC unroll 16
      for (int i = 0; i < kTileRows * kTileVectors; ++i) {
        finish(top + (i / kTileVectors), first + (i % kTileVectors * kLanes),
               sums[i]);
      }
    }
  }
}

/// Adam with PyTorch's defaults.
class Adam {
 public:
  void begin_step() {
    ++steps_;
    rate_ = static_cast<float>(1e-3 / (1 - std::pow(kBeta1, steps_)));
    correction_ =
        static_cast<float>(1 / std::sqrt(1 - std::pow(kBeta2, steps_)));
  }

  void update(const Vector& gradient, float* weight, float* mean,
              float* square) const {
    const Vector new_mean = (kBeta1 * load(mean)) + ((1 - kBeta1) * gradient);
    const Vector new_square =
        (kBeta2 * load(square)) + ((1 - kBeta2) * gradient * gradient);
    store(new_mean, mean);
    store(new_square, square);
    store(load(weight) -
              (rate_ * new_mean / ((sqrt(new_square) * correction_) + 1e-8F)),
          weight);
  }

 private:
  static constexpr float kBeta1 = 0.9F;
  static constexpr float kBeta2 = 0.999F;

  int64_t steps_ = 0;
  float rate_ = 0;
  float correction_ = 0;
};

using Hidden = Matrix<kBatch, kWidth>;

/// A linear layer with kWidth inputs, and its moments for Adam.
template <int Outputs>
class Layer {
 public:
  using Output = Matrix<kBatch, Outputs>;

  explicit Layer(std::mt19937& random) {
    const float bound = 1 / std::sqrt(float{kWidth});
    std::uniform_real_distribution uniform(-bound, bound);
    std::ranges::generate(weight_.values, [&] { return uniform(random); });
    std::ranges::generate(bias_.values, [&] { return uniform(random); });
  }

  void forward(const Hidden& input, Output& output, bool has_relu) const {
    multiply<kBatch>([&](int sample, int k) { return input[sample][k]; },
                     weight_,
                     [&](int sample, int column, const Vector& sum) {
                       const Vector value = sum + load(&bias_[0][column]);
                       store(has_relu ? max(value, Vector(0)) : value,
                             &output[sample][column]);
                     });
  }

  /// Takes the gradient back through this layer and the ReLU before it.
  void backward(const Hidden& input, const Output& gradient,
                Hidden& input_gradient) {
    for (int k = 0; k < kWidth; ++k) {
      for (int column = 0; column < Outputs; ++column) {
        transposed_[column][k] = weight_[k][column];
      }
    }
    multiply<kBatch>([&](int sample, int k) { return gradient[sample][k]; },
                     transposed_,
                     [&](int sample, int column, Vector sum) {
                       where(load(&input[sample][column]) <= 0, sum) = 0;
                       store(sum, &input_gradient[sample][column]);
                     });
  }

  /// The weights' gradients go straight to Adam, and are never stored.
  void update(const Hidden& input, const Output& gradient, const Adam& adam) {
    multiply<kWidth>(
        [&](int k, int sample) { return input[sample][k]; }, gradient,
        [&](int k, int column, const Vector& sum) {
          adam.update(sum, &weight_[k][column], &weight_mean_[k][column],
                      &weight_square_[k][column]);
        });

    for (int column = 0; column < Outputs; column += kLanes) {
      Vector sum = 0;
      for (int sample = 0; sample < kBatch; ++sample) {
        sum += load(&gradient[sample][column]);
      }
      adam.update(sum, &bias_[0][column], &bias_mean_[0][column],
                  &bias_square_[0][column]);
    }
  }

 private:
  Matrix<kWidth, Outputs> weight_, weight_mean_, weight_square_;
  Matrix<1, Outputs> bias_, bias_mean_, bias_square_;
  Matrix<Outputs, kWidth> transposed_;
};

class Perceptron {
 public:
  explicit Perceptron(std::mt19937& random)
      : first_(random), second_(random), head_(random) {}

  /// Trains on the kBatch samples whose numbers are in `rows`, and returns
  /// their mean loss.
  float step(const float* pixels, const int64_t* labels, const int64_t* rows) {
    for (int sample = 0; sample < kBatch; ++sample) {
      std::copy_n(pixels + (rows[sample] * kWidth), kWidth, input_[sample]);
    }
    first_.forward(input_, first_output_, /*has_relu=*/true);
    second_.forward(first_output_, second_output_, /*has_relu=*/true);
    head_.forward(second_output_, logits_, /*has_relu=*/false);

    float loss = 0;
    for (int sample = 0; sample < kBatch; ++sample) {
      loss += cross_entropy(logits_[sample], labels[rows[sample]],
                            logits_gradient_[sample]);
    }

    head_.backward(second_output_, logits_gradient_, second_gradient_);
    second_.backward(first_output_, second_gradient_, first_gradient_);

    adam_.begin_step();
    head_.update(second_output_, logits_gradient_, adam_);
    second_.update(first_output_, second_gradient_, adam_);
    first_.update(input_, first_gradient_, adam_);
    return loss / kBatch;
  }

 private:
  /// Also writes the gradient of the batch's mean loss. That of the padding
  /// stays zero.
  static float cross_entropy(const float* logits, int64_t label,
                             float* gradient) {
    const float highest = *std::max_element(logits, logits + kClasses);
    float sum = 0;
    for (int i = 0; i < kClasses; ++i) {
      gradient[i] = std::exp(logits[i] - highest);
      sum += gradient[i];
    }
    const float scale = 1 / (sum * kBatch);
    for (int i = 0; i < kClasses; ++i) {
      gradient[i] *= scale;
    }
    gradient[label] -= 1.0F / kBatch;
    return std::log(sum) + highest - logits[label];
  }

  Layer<kWidth> first_, second_;
  Layer<kPaddedClasses> head_;

  Hidden input_, first_output_, second_output_;
  Hidden first_gradient_, second_gradient_;
  Matrix<kBatch, kPaddedClasses> logits_, logits_gradient_;
  Adam adam_;
};

}  // namespace bench::fused
