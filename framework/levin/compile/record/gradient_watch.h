#pragma once

#include <unordered_set>
#include <vector>

#include <levin/compile/record/buffer_table.h>

namespace levin::detail::compile {

/// Records what a step does to its parameters' grad(), which no operation
/// shows. It compares them before and after each stretch of the tape, which is
/// the part between two calls that may change anything.
class GradientWatch {
 public:
  GradientWatch(Tape& tape, BufferTable& buffers)
      : tape_(tape), buffers_(buffers) {}

  void watch(const at::Tensor& parameter);

  void begin_stretch();
  void end_stretch();

  /// Puts a call at the start of the stretch.
  void prepend(HostCall call);

  /// If `tensor` is on a gradient from before this stretch, makes a replay
  /// fetch the gradient that the parameter has by then.
  void fetch_if_gradient(const at::Tensor& tensor);

  /// Guards which parameters had a gradient when the step began, and returns
  /// the gradients that may outlive it.
  std::vector<at::Tensor> finish(Guards& guards);

 private:
  struct Leaf {
    at::Tensor parameter;
    bool had_gradient_at_first;

    /// An alias of its gradient at the start of the stretch.
    at::Tensor before{};
  };

  void take_snapshot(size_t leaf);
  void record_drop(const std::vector<size_t>& changed);
  void record_assignment(const std::vector<size_t>& changed);

  Tape& tape_;
  BufferTable& buffers_;
  std::vector<Leaf> leaves_;
  std::unordered_set<const c10::TensorImpl*> watched_;
  std::unordered_multimap<const c10::StorageImpl*, size_t> unfetched_;
  size_t stretch_start_ = 0;

  /// Gradients in memory that something else owns, such as a bucket.
  std::vector<at::Tensor> borrowed_;
};

}  // namespace levin::detail::compile
