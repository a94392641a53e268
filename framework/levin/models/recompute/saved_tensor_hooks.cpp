// LibTorch asks its autograd engine for these hooks, and only Python's has any.
// So another engine stands in front of the process's own while they are in use.
#include <atomic>
#include <mutex>

#include <torch/csrc/autograd/engine.h>

#include <levin/models/recompute/saved_tensor_hooks.h>

namespace levin::detail {
namespace {

using torch::autograd::Engine;

thread_local const SavedTensorHooks::Pack* current_pack = nullptr;

class HookedTensor final : public torch::autograd::SavedVariableHooks {
 public:
  void call_pack_hook(const at::Tensor& tensor) override {
    unpack_ = (*current_pack)(tensor);
  }
  at::Tensor call_unpack_hook() override { return unpack_(); }

 private:
  SavedTensorHooks::Unpack unpack_;
};

class EngineWithHooks final : public Engine {
 public:
  static EngineWithHooks& instance() {
    static auto* const never_destroyed = new EngineWithHooks;
    return *never_destroyed;
  }

  void add_user() {
    const std::scoped_lock lock(mutex_);
    if (users_++ == 0) {
      real_ = &get_default_engine();
      torch::autograd::set_default_engine_stub(
          []() -> Engine& { return instance(); });
    }
  }

  void remove_user() {
    const std::scoped_lock lock(mutex_);
    if (--users_ == 0) {
      torch::autograd::set_default_engine_stub(
          []() -> Engine& { return *instance().real_; });
    }
  }

  std::unique_ptr<torch::autograd::SavedVariableHooks>
  get_default_saved_variable_hooks() override {
    return current_pack != nullptr
               ? std::make_unique<HookedTensor>()
               : real_.load()->get_default_saved_variable_hooks();
  }

  torch::autograd::variable_list execute(
      const torch::autograd::edge_list& roots,
      const torch::autograd::variable_list& inputs, bool keep_graph,
      bool create_graph, bool accumulate_grad,
      const torch::autograd::edge_list& outputs) override {
    return real_.load()->execute(roots, inputs, keep_graph, create_graph,
                                 accumulate_grad, outputs);
  }

  std::unique_ptr<torch::autograd::AnomalyMetadata> make_anomaly_metadata()
      override {
    return real_.load()->make_anomaly_metadata();
  }

 private:
  std::mutex mutex_;
  int users_ = 0;
  std::atomic<Engine*> real_ = nullptr;
};

}  // namespace

SavedTensorHooks::SavedTensorHooks(Pack pack)
    : pack_(std::move(pack)), outer_(std::exchange(current_pack, &pack_)) {
  EngineWithHooks::instance().add_user();
}

SavedTensorHooks::~SavedTensorHooks() {
  EngineWithHooks::instance().remove_user();
  current_pack = outer_;
}

}  // namespace levin::detail
