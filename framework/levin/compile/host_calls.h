// What Levin's own code inside a step tells the compiled step. A replay repeats
// the step's tensor operations by itself, and everything else only if it went
// through on_host(). Unless a step is being recorded, all of this is free.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/core/step.h>

namespace levin::detail {

/// Whether this thread is recording a step.
bool is_recording();

/// Says that the step cannot be replayed. `cause` completes "the step ...".
void refuse_to_compile(std::string_view cause);

/// Says that a recording is only valid if `holds` is true at the start of the
/// step. `subject` names what it looks at, and must be a literal.
void require(std::string_view subject, std::function<bool()> holds);

/// Returns ask(), and requires that it gives the same answer before a replay.
template <typename Ask>
auto depending_on(std::string_view subject, const Ask& ask) {
  const auto answer = ask();
  if (is_recording()) {
    require(subject, [ask, answer] { return ask() == answer; });
  }
  return answer;
}

/// Takes a number from a tensor's elements. It may also look at the batch.
using ValueReader = std::function<int64_t(const Batch&, const at::Tensor&)>;

/// Returns read(batch, tensor), and requires the same answer before a replay.
/// The step cannot be replayed unless the tensor follows from the batch.
int64_t depending_on_values(std::string_view subject, const Batch& batch,
                            const at::Tensor& tensor, const ValueReader& read);

/// Whether this thread is in a step of a run that has trainer.compile on, be it
/// recorded or not. Code that a replay needs done in another way must do it so
/// in all of these steps, or else they would differ in their rounding.
bool is_in_compiled_run();

/// Whether a call with Timing::kInPlace has come earlier in the recording.
bool follows_host_call();

/// Makes a replay set and drop these parameters' gradients as the step did.
void watch_gradients(const NamedTensors& parameters);

/// scalar * factor(), where every replay asks for the factor again.
at::Tensor scaled_by(const at::Tensor& scalar, std::function<double()> factor);

/// When a replay makes a call to the host, if the tensor operations around it
/// are one launch on a device.
enum class Timing : uint8_t {
  kBefore,

  /// For work that only reads the tensors that it is handed.
  kAfter,

  /// For work that may read or change any tensor. It ends the launch.
  kInPlace,
};

// What on_host() needs of a value: a copy with other tensors in it, and a text
// that differs if anything besides its tensors does.
using TensorMap = c10::function_ref<at::Tensor(const at::Tensor&)>;
at::Tensor with_tensors(const at::Tensor& tensor, TensorMap map);
std::vector<at::Tensor> with_tensors(const std::vector<at::Tensor>& tensors,
                                     TensorMap map);
Batch with_tensors(const Batch& batch, TensorMap map);
Step with_tensors(const Step& step, TensorMap map);
inline double with_tensors(double number, TensorMap /*map*/) {
  return number;
}
inline std::string with_tensors(const std::string& text, TensorMap /*map*/) {
  return text;
}

std::string host_part(const at::Tensor& tensor);
std::string host_part(const std::vector<at::Tensor>& tensors);
std::string host_part(const Batch& batch);
std::string host_part(const Step& step);
std::string host_part(double number);
std::string host_part(const std::string& text);

struct HostCallName {
  std::string_view name;
  Timing timing;

  /// What the call acts on, if a step could act on another.
  const void* object = nullptr;

  /// Whether the code after it uses what it has done.
  bool is_awaited = false;
};

namespace compile {

using HostWork = std::function<void(std::span<const at::Tensor>)>;

/// While it lives, is_in_compiled_run() is true. The batches that a replay
/// hands to the host get the extents of this one.
class StepScope {
 public:
  explicit StepScope(const Batch& batch);
  StepScope(const StepScope&) = delete;
  StepScope& operator=(const StepScope&) = delete;
  ~StepScope();

 private:
  const Batch* outer_;
};

/// A tensor of the same shape that holds no memory.
at::Tensor placeholder_for(const at::Tensor& tensor);

void record_host_call(const HostCallName& call, const std::string& arguments,
                      const std::vector<at::Tensor>& tensors, HostWork work);

}  // namespace compile

/// Calls work(values...) now, and again at this point of every replay, with the
/// tensors of that replay. These have no autograd history, and may be kept.
/// What `work` refers to must live as long as the run.
template <typename Work, typename... Values>
void on_host(const HostCallName& call, const Work& work,
             const Values&... values) {
  if (!is_recording()) {
    work(values...);
    return;
  }

  // Braces evaluate their elements in order, which both passes rely on.
  std::vector<at::Tensor> tensors;
  [[maybe_unused]] const auto take = [&](const at::Tensor& tensor) {
    return compile::placeholder_for(tensors.emplace_back(tensor));
  };
  const std::tuple<Values...> shells{with_tensors(values, take)...};

  const auto repeat = [work, shells](std::span<const at::Tensor> given) {
    size_t position = 0;
    [[maybe_unused]] const auto next = [&](const at::Tensor& /*placeholder*/) {
      return given[position++];
    };
    const auto fill = [&](const Values&... shell) {
      return std::tuple<Values...>{with_tensors(shell, next)...};
    };
    std::apply(work, std::apply(fill, shells));
  };
  compile::record_host_call(call, (std::string() + ... + host_part(values)),
                            tensors, repeat);
}

}  // namespace levin::detail
