#include <limits>
#include <mutex>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/onednn.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

thread_local Tuning* current_tuning = nullptr;

bool is_flushing_denormals() {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  return smallest_normal / 2 == 0;
}

/// The switch is a register, so every thread must set its own.
void set_flushing_denormals(bool flush) {
  const auto set = [flush] { at::Context::setFlushDenormal(flush); };
  on_every_thread(at::get_num_threads(), set);
  set();  // some OpenMP runtimes undo the caller's change when the region ends
}

}  // namespace

TuningOptions TuningOptions::for_this_machine() {
  return {.onednn_matmul = is_onednn_faster()};
}

Tuning::Tuning(const TuningOptions& options) : options(options) {
  // LibTorch cannot safely take a kernel or an allocator back while other
  // threads run. So they stay, and outside a Scope pass every call on.
  static std::once_flag once;
  if (options.enabled) {
    std::call_once(once, [] {
      register_kernels();
      install_block_allocator();
    });
  }
}

Tuning* Tuning::current() {
  return current_tuning;
}

Tuning::Scope::Scope(Tuning& tuning)
    : outer_(current_tuning),
      sets_flushing_(tuning.options.enabled && tuning.options.flush_denormals &&
                     !is_flushing_denormals()) {
  current_tuning = tuning.options.enabled ? &tuning : nullptr;
  BlockCache::use(current_tuning == nullptr ? nullptr : &tuning.blocks);
  if (sets_flushing_) {
    set_flushing_denormals(true);
  }
}

Tuning::Scope::~Scope() {
  if (sets_flushing_) {
    set_flushing_denormals(false);
  }
  current_tuning = outer_;
  BlockCache::use(outer_ == nullptr ? nullptr : &outer_->blocks);
}

}  // namespace levin::detail
