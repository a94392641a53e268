#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <levin/core/api.h>
#include <levin/parity/compare.h>
#include <levin/train/trainable.h>

namespace levin {

/// Where and how the reference or the candidate computes.
struct ParityBackend {
  at::Device device = at::kCPU;

  /// The type that floating-point weights and fields are cast to. If unset,
  /// they keep their types.
  std::optional<at::ScalarType> dtype{};

  /// Whether the tuned path is on, as with trainer.tuned.
  bool tuned = false;

  /// Whether the step is recorded and replayed, as with trainer.compile set to
  /// "strict". The first four steps are recordings.
  bool compiled = false;
};

struct TrainingStepperOptions {
  ParityBackend reference{};
  ParityBackend candidate{.tuned = true};

  /// "adam", "adamw" or "sgd", with PyTorch's other defaults.
  std::string optimizer = "adam";
  double lr = 0.001;

  /// As in Tolerance.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  bool equal_nan = false;

  /// Whether a NaN or an infinity in anything that is compared is a failure.
  bool enable_fp_exception = true;
};

/// Makes a new levin::Module on each call.
using ModelFactory = std::function<std::shared_ptr<Trainable>()>;

/// Trains two copies of a model side by side, each with an optimizer of its
/// own, and throws a ParityError at the first difference. Both sides draw the
/// same random numbers on the CPU.
class LEVIN_API TrainingStepper {
 public:
  /// Makes both models with `make_model`, and copies the reference's weights
  /// into the candidate.
  explicit TrainingStepper(const ModelFactory& make_model,
                           const TrainingStepperOptions& options = {});

  /// For two implementations whose weights have the same names and shapes.
  TrainingStepper(const ModelFactory& make_reference,
                  const ModelFactory& make_candidate,
                  const TrainingStepperOptions& options = {});

  TrainingStepper(TrainingStepper&& other) noexcept;
  TrainingStepper& operator=(TrainingStepper&& other) noexcept;
  ~TrainingStepper();

  /// Each step compares the outputs, the losses and the gradients, and then the
  /// updated parameters and buffers. A later call continues the same training.
  void run(int64_t steps, const Batch& batch);

  /// Gives each side its own batch. The outputs are compared on the rows that
  /// each Step::mask keeps. If neither side has a mask, they are compared on as
  /// many rows as the shorter output has.
  void run(int64_t steps, const Batch& reference_batch,
           const Batch& candidate_batch);

  /// Compares what training_step gives in eval mode, without gradients.
  void run_inference(const Batch& batch);
  void run_inference(const Batch& reference_batch,
                     const Batch& candidate_batch);

  struct Timings {
    double reference_seconds = 0;
    double candidate_seconds = 0;
  };

  /// Times `steps` training steps of each side, after one to warm up. It
  /// compares nothing.
  Timings benchmark(int64_t steps, const Batch& batch);

  Trainable& reference() const;
  Trainable& candidate() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
