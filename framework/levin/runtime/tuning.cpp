#include <mutex>

#include <ATen/Context.h>
#include <ATen/Parallel.h>

#include <levin/runtime/denormals.h>
#include <levin/runtime/kernels.h>
#include <levin/runtime/onednn_matmul.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

thread_local Tuning* current_tuning = nullptr;

void set_flushing_denormals(bool flush) {
  on_every_thread(at::get_num_threads(), at::Context::setFlushDenormal, flush);
}

}  // namespace

TuningOptions TuningOptions::from(const Options& trainer) {
  const auto matmul = trainer.choice("matmul", {"auto", "onednn", "stock"});
  if (matmul == "onednn" && !has_onednn()) {
    trainer["matmul"].fail(
        R"(this Levin was built without oneDNN; use "auto" or "stock")");
  }
  return {.enabled = trainer.get("tuned", true),
          .onednn_matmul =
              matmul == "auto" ? cpu_favours_onednn() : matmul == "onednn",
          .channels_last = trainer.get("channels_last", true),
          .flush_denormals = trainer.get("flush_denormals", true)};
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
