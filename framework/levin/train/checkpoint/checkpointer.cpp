#include <chrono>
#include <utility>

#include <levin/core/tensors.h>
#include <levin/io/json.h>
#include <levin/io/tensor_encoding.h>
#include <levin/support/deferred_tensor.h>
#include <levin/support/modules.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

/// The state of a sharded optimizer is gathered tensor by tensor, as the file
/// is written. Rank 0 tells the other ranks which one it needs next.
class DeferredState {
 public:
  /// On rank 0, it makes the deferred tensors of `state` tell the others.
  DeferredState(StateDict& state, const Group& group) : group_(group) {
    for (const std::string& name : state.names()) {
      const at::Tensor tensor = state.tensor(name);
      if (is_deferred(tensor)) {
        const auto number = std::ssize(tensors_);
        tensors_.push_back(tensor);
        state.set(name,
                  deferred_tensor(
                      tensor.sizes(), tensor.scalar_type(), [this, number] {
                        return with_values(tensors_[agree_on(number)]);
                      }));
      }
    }
  }

  /// Rank 0 calls it once the file is written, and the others at once.
  void serve() const {
    for (int64_t next = 0;
         !tensors_.empty() && (next = agree_on(kDone)) != kDone;) {
      with_values(tensors_[next]);
    }
  }

 private:
  static constexpr int64_t kDone = -1;

  int64_t agree_on(int64_t number) const {
    const at::Tensor message = tensor_of_numbers({static_cast<double>(number)});
    group_.broadcast(message);
    return static_cast<int64_t>(value_of(message));
  }

  const Group& group_;
  std::vector<at::Tensor> tensors_;
};

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the hooks add to it
void Checkpointer::save(const SavePlan& plan, StateDict extra) {
  parts_.before_saving();
  StateDict state = parts_.state.save_shared(parts_.group);
  const DeferredState deferred(state, parts_.group);
  parts_.hooks.call(&Hooks::on_save_checkpoint, extra);
  state.insert(kExtraPrefix, extra);
  state.insert("", parts_.state.gather_rank_state(parts_.group));

  // "resume": "auto" takes the file with the latest date, so dates must never
  // go back, and only a state that can be resumed gets a new one.
  if (plan.is_resume_point) {
    const std::chrono::nanoseconds now =
        std::chrono::system_clock::now().time_since_epoch();
    saved_at_ = std::max<int64_t>(now.count(), saved_at_ + 1);
  }

  if (parts_.group.rank() == 0) {
    const NamedTensors weights = weights_of(parts_.module);
    TensorFile contents =
        parts_.base
            ? parts_.base->leave_out_of(weights)
            : TensorFile{.tensors = as_state_dict(weights), .metadata = {}};
    contents.metadata.insert(
        {{kFormatKey, std::to_string(kCheckpointFormat)},
         {kSavedAtKey, std::to_string(saved_at_)},
         {kConfigKey, parts_.config_json()},
         {kSetupKey, json_object(parts_.setup())},
         {kFolderKey, parts_.folder.path().value_or("").filename()},
         {kFolderIdKey, parts_.folder.id()}});
    contents.tensors.insert(kStatePrefix, state);
    contents.tensors = encode_tensors(contents.tensors);
    writer_.write(plan, std::move(contents));
  }
  deferred.serve();

  is_lagging_ = plan.may_lag;
  if (!is_lagging_) {
    parts_.group.barrier();  // so that every rank finds the file afterwards
  }
}

void Checkpointer::wait_for_files() {
  if (std::exchange(is_lagging_, false)) {
    writer_.finish();
    parts_.group.barrier();
  }
}

StateDict Checkpointer::load(const Checkpoint& checkpoint) {
  saved_at_ = std::max(saved_at_, checkpoint.saved_at());
  assign_weights(weights_of(parts_.module), checkpoint.weights);
  parts_.state.load(checkpoint.state, parts_.group, LoadOrder::kWithWeights);

  StateDict extra = checkpoint.state.under(kExtraPrefix);
  parts_.hooks.call(&Hooks::on_load_checkpoint, std::as_const(extra));
  return extra;
}

}  // namespace levin::detail
