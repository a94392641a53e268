// Graphs as CUDA has them. Capturing runs nothing, and a launch repeats the
// kernels on the very memory that they were captured with.
#include "simulated_device/backend/graph.h"

#include <ranges>

#include <ATen/DeviceAccelerator.h>
#include <ATen/core/GraphImplInterface.h>
#include <ATen/core/LegacyTypeDispatch.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include "simulated_device/backend/generator.h"
#include "simulated_device/backend/memory.h"
#include "simulated_device/backend/queue.h"

namespace simulated {
namespace {

constexpr auto kCaptureKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

/// The memory of the device's tensors among the values.
std::vector<c10::Storage> memory_of(c10::ArrayRef<c10::IValue> values) {
  std::vector<c10::Storage> memory;
  for (const c10::IValue& value : values) {
    if (value.isList()) {
      std::ranges::copy(memory_of(value.toListRef()),
                        std::back_inserter(memory));
    } else if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      TORCH_CHECK(!tensor.is_cpu() || tensor.dim() == 0,
                  "a graph cannot use the host's memory");
      if (tensor.device().type() == kDevice && !tensor._is_zerotensor()) {
        memory.push_back(host_storage(tensor.storage()));
      }
    }
  }
  return memory;
}

std::span<char> bytes_in(const c10::Storage& host) {
  return {static_cast<char*>(host.mutable_data()), host.nbytes()};
}

class Graph final : public at::GraphImplInterface {
 public:
  explicit Graph(const at::GraphImplArgs&) {}

  static inline thread_local Graph* capturing = nullptr;

  void capture_begin(c10::MempoolId_t, at::GraphCaptureMode) override {
    generator_state_ = generator().get_state();
    set_capturing(this);
  }

  // The kernels had to run to give their results a shape, so this undoes them.
  void capture_end() override {
    set_capturing(nullptr);
    for (const auto& [memory, before] : std::views::reverse(undo_)) {
      std::ranges::copy(before, bytes_in(memory).begin());
    }
    undo_.clear();
    generator().set_state(generator_state_);
  }

  void add(const c10::OperatorHandle& op, torch::jit::Stack& stack) {
    Kernel& kernel = kernels_.emplace_back(op, stack);
    for (const c10::Storage& memory : memory_of(stack)) {
      const auto bytes = bytes_in(memory);
      undo_.emplace_back(memory, std::string(bytes.begin(), bytes.end()));
    }

    const c10::impl::ExcludeDispatchKeyGuard inside(kCaptureKey);
    op.callBoxed(&stack);
    kernel.results = memory_of(stack);
    for (const c10::Storage& memory : kernel.results) {
      if (!was_there(memory)) {
        undo_.emplace_back(memory, std::string(memory.nbytes(), '\xff'));
      }
    }
  }

  void replay() override {
    count_call("a graph");
    is_inside_graph = true;
    const auto leave = c10::make_scope_exit([] { is_inside_graph = false; });
    const at::AutoDispatchBelowADInplaceOrView below_autograd;

    for (const Kernel& kernel : kernels_) {
      torch::jit::Stack stack = kernel.arguments;
      kernel.op.callBoxed(&stack);
      const std::vector<c10::Storage> fresh = memory_of(stack);
      for (size_t i = 0; i < fresh.size(); ++i) {
        if (fresh[i].data() != kernel.results[i].data()) {
          std::ranges::copy(bytes_in(fresh[i]),
                            bytes_in(kernel.results[i]).begin());
        }
      }
    }
  }

  void instantiate() override {}
  void reset() override { kernels_.clear(); }
  c10::MempoolId_t pool() const override { return {}; }
  void enable_debug_mode() override {}
  void debug_dump(const std::string&) override {}

 private:
  struct Kernel {
    Kernel(const c10::OperatorHandle& op, torch::jit::Stack arguments)
        : op(op), arguments(std::move(arguments)) {}

    c10::OperatorHandle op;
    torch::jit::Stack arguments;
    std::vector<c10::Storage> results;
  };

  static at::Generator generator() {
    return default_generator(at::accelerator::getDeviceIndex());
  }

  static void set_capturing(Graph* graph) {
    capturing = graph;
    is_inside_graph = graph != nullptr;
    c10::impl::tls_set_dispatch_key_included(kCaptureKey, graph != nullptr);
  }

  bool was_there(const c10::Storage& memory) const {
    return std::ranges::any_of(undo_, [&](const auto& entry) {
      return entry.first.data() == memory.data();
    });
  }

  std::vector<Kernel> kernels_;
  std::vector<std::pair<c10::Storage, std::string>> undo_;
  at::Tensor generator_state_;
};

void capture_call(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  Graph::capturing->add(op, *stack);
}

std::unique_ptr<at::GraphImplInterface> make_graph(at::GraphImplArgs options) {
  return std::make_unique<Graph>(options);
}

}  // namespace

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericMode, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&capture_call>());
}

void register_graphs() {
  at::GraphImplRegistry()->Register(
      c10::DeviceTypeName(kDevice, /*lower_case=*/false), make_graph);
}

}  // namespace simulated
