#include <c10/core/GradMode.h>

#include <levin/support/modules.h>
#include <levin/train/loop/step_undo.h>

namespace levin::detail {
namespace {

// A larger buffer is hardly a statistic, and copying it would slow every step.
constexpr int64_t kLargestBuffer = int64_t{1} << 18;

template <typename Part>
void save_under(std::string_view prefix, const Part& part, StateDict& into) {
  StateDict own;
  part.save(own);
  into.insert(prefix, own);
}

}  // namespace

StepUndo::StepUndo(const Parts& parts)
    : parts_(parts), changing_(parts.claimed.values()) {
  for (const auto& buffer : buffers_of(parts.module)) {
    if (buffer->layout() == at::kStrided &&
        buffer->is_non_overlapping_and_dense() &&
        buffer->numel() <= kLargestBuffer) {
      changing_.push_back(buffer.value());
    }
  }
}

// A module that optimizes by hand is taken to need its gradients, unless all
// its optimizers have stepped in the batch before.
bool StepUndo::are_gradients_needed() const {
  const Progress& now = parts_.progress;
  if (!parts_.optimization.is_manual()) {
    return now.batches_in_window > 0;
  }
  if (now.batches_in_all == batch_) {
    return holds_gradients_;
  }
  return now.batches_in_all != batch_ + 1 ||
         std::cmp_less(now.global_step - step_, parts_.optimizer_count);
}

void StepUndo::mark() {
  holds_gradients_ = are_gradients_needed();
  step_ = parts_.progress.global_step;
  batch_ = parts_.progress.batches_in_all;
  unread_losses_ = parts_.finite.unread_count();
  parts_.reporter.mark();

  generators_ = {};
  parts_.global_generators.save(generators_);
  save_under("plugins/", parts_.plugin_generators, generators_);

  StateDict state;
  save_under("terms/", parts_.terms, state);
  if (holds_gradients_) {
    save_under("window/", parts_.optimization, state);
  }
  names_ = state.names();
  std::vector<at::Tensor> tensors = changing_;
  for (const std::string& name : names_) {
    tensors.push_back(state.tensor(name));
  }
  copies_.take(tensors);
}

void StepUndo::undo() {
  const c10::NoGradGuard no_grad;
  const std::vector<at::Tensor> copies = copies_.release();
  auto next = copies.begin();
  for (const at::Tensor& tensor : changing_) {
    if (const at::Tensor& copy = *next++; copy.sizes() == tensor.sizes()) {
      tensor.copy_(copy);
    }
  }
  StateDict state;
  for (const std::string& name : names_) {
    state.set(name, *next++);
  }

  const StateDict window = state.under("window/");
  parts_.optimization.load({&window, holds_gradients_ ? 1U : 0U});
  parts_.terms.load(state.under("terms/"));
  parts_.global_generators.load(generators_);
  parts_.plugin_generators.load(generators_.under("plugins/"));
  parts_.scaler.forget_overflow();
  parts_.finite.keep_only(unread_losses_);
  parts_.reporter.undo();
}

}  // namespace levin::detail
