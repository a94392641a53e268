#include <functional>
#include <mutex>

#include <ATen/DeviceAccelerator.h>
#include <c10/core/StreamGuard.h>
#include <c10/util/ScopeExit.h>

#include <levin/runtime/device_graph.h>

#if __has_include(<ATen/accelerator/Graph.h>)
#include <ATen/accelerator/Graph.h>
#define LEVIN_HAS_ACCELERATOR_GRAPH
#endif

#ifdef LEVIN_HAS_CUDA
#include <ATen/cuda/CUDAContextLight.h>
#include <ATen/cuda/CUDAGraph.h>
#endif

namespace levin::detail {
namespace {

/// Returns what launches the graph.
template <typename Graph, typename Mode>
std::function<void()> capture(c10::Device device, Mode only_this_thread,
                              c10::function_ref<void()> work) {
  // The default stream cannot be captured.
  const c10::impl::VirtualGuardImpl backend(device.type());
  const c10::Stream stream = backend.getStreamFromGlobalPool(device);
  at::accelerator::getCurrentStream(device.index()).synchronize();
  const c10::StreamGuard current(stream);

  auto graph = std::make_shared<Graph>();
  graph->capture_begin({0, 0}, only_this_thread);
  try {
    work();
  } catch (...) {
    graph->capture_end();
    throw;
  }
  graph->capture_end();
  stream.synchronize();
  return [graph] { graph->replay(); };
}

#ifdef LEVIN_HAS_CUDA

std::function<void()> capture_on_cuda(c10::Device device,
                                      c10::function_ref<void()> work) {
  // cuBLAS keeps a workspace for each stream. This gives the graph one in its
  // own memory, which no other work uses or frees.
  at::cuda::clearCublasWorkspaces();
  const auto clear = c10::make_scope_exit(at::cuda::clearCublasWorkspaces);
  return capture<at::cuda::CUDAGraph>(device, cudaStreamCaptureModeThreadLocal,
                                      work);
}

/// LibTorch can warn of each wait. This takes those warnings, and passes on all
/// others.
class WaitCounter final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (warning.msg().find("synchronizing CUDA") != std::string::npos) {
      ++waits;
    } else {
      outer_->process(warning);
    }
  }

  int waits = 0;

 private:
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
};

bool waits_for_cuda(c10::function_ref<void()> work) {
  // The switch is the whole process's.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  auto& state = c10::cuda::warning_state();
  const auto restore =
      c10::make_scope_exit([&state, mode = state.get_sync_debug_mode()] {
        state.set_sync_debug_mode(mode);
      });
  state.set_sync_debug_mode(c10::cuda::SyncDebugMode::L_WARN);

  WaitCounter counter;
  const c10::WarningUtils::WarningHandlerGuard handler(&counter);
  work();
  return counter.waits > 0;
}

#endif

}  // namespace

struct DeviceGraph::Data {
  std::function<void()> launch;
};

bool DeviceGraph::is_available([[maybe_unused]] c10::Device device) {
#ifdef LEVIN_HAS_CUDA
  if (device.is_cuda()) {
    return true;
  }
#endif
#ifdef LEVIN_HAS_ACCELERATOR_GRAPH
  return !device.is_cpu() && at::has_graph_impl(device.type());
#else
  return false;
#endif
}

DeviceGraph::DeviceGraph([[maybe_unused]] c10::Device device,
                         [[maybe_unused]] c10::function_ref<void()> work)
    : data_(std::make_unique<Data>()) {
#ifdef LEVIN_HAS_CUDA
  if (device.is_cuda()) {
    data_->launch = capture_on_cuda(device, work);
    return;
  }
#endif
#ifdef LEVIN_HAS_ACCELERATOR_GRAPH
  data_->launch = capture<at::accelerator::Graph>(
      device, at::GraphCaptureMode::ThreadLocal, work);
#endif
}

DeviceGraph::~DeviceGraph() = default;

void DeviceGraph::launch() {
  data_->launch();
}

bool waits_for_device([[maybe_unused]] c10::Device device,
                      c10::function_ref<void()> work) {
#ifdef LEVIN_HAS_CUDA
  if (device.is_cuda()) {
    return waits_for_cuda(work);
  }
#endif
  work();
  return false;
}

}  // namespace levin::detail
