#include <algorithm>

#include <levin/distributed/blocked_signals.h>
#include <levin/support/deferred_tensor.h>
#include <levin/train/checkpoint/checkpoint_writer.h>

namespace levin::detail {
namespace {

/// Call once the plan's first file is in place.
void copy_and_remove(const SavePlan& plan) {
  for (const auto& path : plan.write) {
    if (path != plan.write.front()) {
      make_folders(path.parent_path());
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

void copy_to_host(StateDict& tensors) {
  for (const std::string& name : tensors.names()) {
    tensors.set(name, tensors.tensor(name).detach().to(
                          at::device(at::kCPU), /*non_blocking=*/false,
                          /*copy=*/true, at::MemoryFormat::Contiguous));
  }
}

/// The program may change its folder while the thread writes.
SavePlan with_absolute_paths(SavePlan plan) {
  for (auto* paths : {&plan.write, &plan.remove}) {
    for (fs::path& path : *paths) {
      path = fs::absolute(path);
    }
  }
  return plan;
}

}  // namespace

void CheckpointWriter::write(const SavePlan& plan, TensorFile contents) {
  finish();
  const fs::path& first = plan.write.front();
  make_folders(first.parent_path());
  if (!plan.may_lag) {
    write_safetensors(first, contents);
    copy_and_remove(plan);
    return;
  }

  // A copy of a sharded state might not fit. So that goes to the system's cache
  // now, and only the wait for the disk is left to the thread.
  std::unique_ptr<AtomicFile> file;
  if (std::ranges::any_of(contents.tensors.names(), [&](const auto& name) {
        return is_deferred(contents.tensors.tensor(name));
      })) {
    file = stage_safetensors(fs::absolute(first), std::exchange(contents, {}));
  }
  copy_to_host(contents.tensors);

  const BlockedSignals blocked;
  under_way_ = std::async(
      std::launch::async, [plan = with_absolute_paths(plan), contents,
                           file = std::move(file)]() mutable {
        const std::unique_ptr<AtomicFile> staged =
            file ? std::move(file)
                 : stage_safetensors(plan.write.front(),
                                     std::exchange(contents, {}));
        staged->commit();
        copy_and_remove(plan);
      });
}

void CheckpointWriter::finish() {
  if (under_way_.valid()) {
    under_way_.get();
  }
}

void CheckpointWriter::finish_if_done() {
  if (under_way_.valid() && under_way_.wait_for(std::chrono::seconds(0)) ==
                                std::future_status::ready) {
    finish();
  }
}

}  // namespace levin::detail
