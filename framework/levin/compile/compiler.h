#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <c10/util/FunctionRef.h>

#include <levin/core/step.h>

namespace levin::detail {

namespace compile {
class CompiledStep;
}

/// The values of trainer.compile.
enum class CompileMode : uint8_t { kOff, kOn, kStrict };

struct CompilerOptions {
  CompileMode mode = CompileMode::kOff;
  at::Device device = at::kCPU;

  /// It is called at the start of each recording, to say through host_calls.h
  /// what every step of the run depends on.
  std::function<void()> declare{};

  bool times_kernels = false;
};

/// A step, with everything that it does between its batch's hooks. It may add
/// fields to the batch.
using StepBody = c10::function_ref<Step(Batch&)>;

struct StepCall {
  /// Such as "training_step". It must be a literal.
  std::string_view name;

  /// The caller's own reasons for which the body may do something else.
  int variant = 0;

  /// For messages.
  int64_t step = 0;
};

/// Runs a run's steps: at first by calling them, and once they have been
/// recorded, by replaying them.
class Compiler {
 public:
  explicit Compiler(CompilerOptions options);
  Compiler(const Compiler&) = delete;
  Compiler& operator=(const Compiler&) = delete;
  ~Compiler();

  /// Unless it calls `body`, the result has no autograd history.
  Step run(const StepCall& call, Batch& batch, StepBody body);

  /// Says that the program may have changed numbers that its steps use. Each
  /// is recorded again before its next replay. `reason` must be a literal.
  void invalidate(std::string_view reason);

  /// For the profiler. The summary says what has been replayed, and how.
  void time_kernels() { options_.times_kernels = true; }
  std::string summary() const;

 private:
  CompilerOptions options_;
  std::map<std::string_view, std::unique_ptr<compile::CompiledStep>> steps_;
};

}  // namespace levin::detail
