// Hands a thread's own generators to the operators that draw random numbers.
#include <mutex>

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <levin/runtime/kernels/kernels.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

std::optional<at::Device> device_of_first_tensor(
    c10::ArrayRef<c10::IValue> arguments) {
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().defined()) {
      return argument.toTensor().device();
    }
  }
  return std::nullopt;
}

/// A GPU's fused dropout and attention take no generator. So LibTorch's is
/// given the thread's state for the moment of the launch.
void call_with_lent_state(at::Device device, c10::function_ref<void()> call) {
  static std::recursive_mutex mutex;
  const std::scoped_lock lock(mutex);

  const at::Generator own = global_generator(device);
  const OwnGenerators::Scope shared(nullptr);
  const RandomStateGuard keep_shared_state(device);
  set_generator_state(global_generator(device), generator_state(own));
  call();
  set_generator_state(own, generator_state(global_generator(device)));
}

void draw_from_own_generator(const c10::OperatorHandle& op,
                             c10::DispatchKeySet keys,
                             torch::jit::Stack* stack) {
  const auto call = [&] { op.redispatchBoxed(stock(keys), stack); };
  const size_t first = stack->size() - op.schema().arguments().size();
  const auto device =
      OwnGenerators::current()
          ? device_of_first_tensor(c10::ArrayRef(*stack).slice(first))
          : std::nullopt;
  if (!device || device->is_meta()) {
    call();
  } else if (const auto place =
                 op.schema().argumentIndexWithName("generator")) {
    c10::IValue& generator = (*stack)[first + *place];
    if (generator.isNone()) {
      generator = global_generator(*device);
    }
    call();
  } else {
    // On the CPU, such an operator draws by calling one that has the argument.
    device->is_cpu() ? call() : call_with_lent_state(*device, call);
  }
}

/// Factories, and operators that are made of others, draw through those that
/// this accepts.
bool draws_by_itself(const c10::OperatorHandle& op) {
  using enum c10::DispatchKey;
  return op.operator_name().name.starts_with("aten::") &&
         (op.hasTag(at::Tag::nondeterministic_seeded) ||
          op.schema().argumentIndexWithName("generator")) &&
         !op.hasKernelForDispatchKey(BackendSelect) &&
         !op.hasKernelForDispatchKey(CompositeImplicitAutograd);
}

}  // namespace

void register_own_generators() {
  // The tuned bernoulli_ has the same key, and finds the generator by itself.
  register_kernels();

  static std::once_flag once;
  std::call_once(once, [] {
    static torch::Library* const library =
        new_library(c10::DispatchKey::BackendSelect);
    c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
    for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
      if (const auto op = dispatcher.findSchema(name);
          op && draws_by_itself(*op)) {
        library->impl(c10::toString(name).c_str(),
                      torch::CppFunction::makeFromBoxedFunction<
                          &draw_from_own_generator>());
      }
    }
  });
}

}  // namespace levin::detail
