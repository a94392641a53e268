#include <chrono>
#include <utility>

#include <levin/io/json.h>
#include <levin/io/tensor_encoding.h>
#include <levin/support/modules.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

void write_files(const SavePlan& plan, const TensorFile& contents) {
  for (const auto& path : plan.write) {
    make_folders(path.parent_path());
    if (&path == &plan.write.front()) {
      write_safetensors(path, contents);
    } else if (path != plan.write.front()) {
      duplicate_file(plan.write.front(), path);
    }
  }

  // Old files are only deleted once the new ones are on the disk.
  for (const auto& path : plan.remove) {
    std::error_code ignored;
    if (std::ranges::count(plan.write, path) == 0) {
      fs::remove(path, ignored);
    }
  }
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): the hooks add to it
void Checkpointer::save(const SavePlan& plan, StateDict extra) {
  parts_.before_saving();
  StateDict state = parts_.state.save_shared(parts_.group);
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
    write_files(plan, contents);
  }
  parts_.group.barrier();  // so that every rank finds the file afterwards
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
