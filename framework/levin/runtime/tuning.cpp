#include <limits>
#include <mutex>
#include <utility>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/onednn.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

thread_local Tuning* current_tuning = nullptr;

/// How many threads a FlushGuard of this one has switched.
thread_local int flushing_threads = 0;

bool is_flushing_denormals() {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  return smallest_normal / 2 == 0;
}

/// The switch is a register, so every thread must set its own.
void set_flushing_denormals(bool flush, int threads) {
  const auto set = [flush] { at::Context::setFlushDenormal(flush); };
  if (threads > 1) {
    on_every_thread(threads, set);
  }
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
    register_kernels();
    std::call_once(once, install_block_allocator);
  }
}

Tuning* Tuning::current() {
  return current_tuning;
}

Tuning::Scope::Scope(Tuning& tuning) : outer_(current_tuning) {
  current_tuning = tuning.options.enabled ? &tuning : nullptr;
  BlockCache::use(current_tuning == nullptr ? nullptr : &tuning.blocks);
}

Tuning::Scope::~Scope() {
  current_tuning = outer_;
  BlockCache::use(outer_ == nullptr ? nullptr : &outer_->blocks);
}

FlushGuard::FlushGuard() {
  const Tuning* tuning = current_tuning;
  if (tuning != nullptr && tuning->options.flush_denormals &&
      !is_flushing_denormals()) {
    threads_ = tuning->flushes_on_every_thread ? at::get_num_threads() : 1;
    set_flushing_denormals(true, threads_);
    flushing_threads = threads_;
  }
}

FlushGuard::~FlushGuard() {
  if (threads_ > 0) {
    set_flushing_denormals(false, threads_);
    flushing_threads = 0;
  }
}

bool FlushGuard::is_active() {
  return flushing_threads > 0;
}

UnflushedGuard::UnflushedGuard()
    : threads_(std::exchange(flushing_threads, 0)) {
  if (threads_ > 0) {
    set_flushing_denormals(false, threads_);
  }
}

UnflushedGuard::~UnflushedGuard() {
  if (threads_ > 0) {
    set_flushing_denormals(true, threads_);
    flushing_threads = threads_;
  }
}

}  // namespace levin::detail
