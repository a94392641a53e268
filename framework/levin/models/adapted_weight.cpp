#include <span>

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/linear.h>
#include <fmt/format.h>
#include <torch/library.h>

#include <levin/core/error.h>
#include <levin/models/adapted_weight.h>

namespace levin::detail {
namespace {

/// LibTorch keeps this key for other libraries. It comes before autocast and
/// autograd, so those see only ordinary tensors.
constexpr c10::DispatchKey kAdapterKey = c10::DispatchKey::DeferredInit;

class AdaptedWeightImpl final : public c10::TensorImpl {
 public:
  explicit AdaptedWeightImpl(const Adapter& adapter)
      : TensorImpl(c10::DispatchKeySet(kAdapterKey), adapter.up.dtype(),
                   adapter.up.device()),
        adapter_(adapter) {
    const int64_t inputs = adapter.down.size(1);
    const int64_t outputs = adapter.up.size(0);
    set_sizes_contiguous({adapter.is_transposed ? inputs : outputs,
                          adapter.is_transposed ? outputs : inputs});
  }

  const Adapter& adapter() const { return adapter_; }

 private:
  Adapter adapter_;
};

c10::IValue with_sums(const c10::IValue& argument) {
  if (argument.isTensor()) {
    const Adapter* adapter = adapter_of(argument.toTensor());
    return adapter != nullptr ? adapter->base_term().add(adapter->update())
                              : argument;
  }
  if (!argument.isList()) {
    return argument;
  }

  const c10::impl::GenericList list = argument.toList().copy();
  for (size_t i = 0; i < list.size(); ++i) {
    list.set(i, with_sums(list.get(i)));
  }
  return list;
}

/// Where a product has its input, if the argument after that is an adapted
/// weight that lies the right way round.
std::optional<size_t> input_of_product(const c10::OperatorHandle& op,
                                       std::span<const c10::IValue> arguments) {
  const std::string& name = op.operator_name().name;
  const bool is_plain_addmm = name == "aten::addmm" &&
                              op.operator_name().overload_name.empty() &&
                              arguments.back().toScalar().equal(1);
  const bool is_product = (name == "aten::linear" || name == "aten::matmul" ||
                           name == "aten::mm") &&
                          op.operator_name().overload_name.empty();
  if (!is_plain_addmm && !is_product) {
    return std::nullopt;
  }

  const size_t input = is_plain_addmm ? 1 : 0;
  const Adapter* adapter = adapter_of(arguments[input + 1].toTensor());
  return adapter != nullptr &&
                 adapter->is_transposed == (name != "aten::linear")
             ? std::optional(input)
             : std::nullopt;
}

void call_with_adapters(const c10::OperatorHandle& op,
                        torch::jit::Stack* stack) {
  const auto& formals = op.schema().arguments();
  const std::span arguments = std::span(*stack).last(formals.size());

  if (op.operator_name().name == "aten::t") {
    Adapter transposed = *adapter_of(arguments.front().toTensor());
    transposed.is_transposed = !transposed.is_transposed;
    arguments.front() = make_adapted_weight(transposed);
    return;
  }

  at::Tensor update;
  if (const auto input = input_of_product(op, arguments)) {
    const Adapter adapter = *adapter_of(arguments[*input + 1].toTensor());
    update = at::linear(at::linear(arguments[*input].toTensor(), adapter.down),
                        adapter.up)
                 .mul(adapter.scale);
    arguments[*input + 1] = adapter.base_term();
  }

  for (size_t i = 0; i < arguments.size(); ++i) {
    const c10::AliasInfo* alias = formals[i].alias_info();
    if (alias != nullptr && alias->isWrite() && arguments[i].isTensor() &&
        adapter_of(arguments[i].toTensor()) != nullptr) {
      throw Error(fmt::format(
          "{}: cannot change the weight of a layer with a LoRA adapter. Change "
          "the tensor that named_parameters() has, or call merge_lora first",
          op.operator_name().name));
    }
    arguments[i] = with_sums(arguments[i]);
  }

  op.callBoxed(stack);
  if (update.defined()) {
    stack->back() = stack->back().toTensor().add(update);
  }
}

void claim_adapter_key() {
  // It is never destroyed, since that would unregister the fallback.
  [[maybe_unused]] static const torch::Library* const library = [] {
    auto* claimed = new torch::Library(torch::Library::IMPL, "_", kAdapterKey,
                                       __FILE__, __LINE__);
    claimed->fallback(
        torch::CppFunction::makeFromBoxedFunction<&call_with_adapters>());
    return claimed;
  }();
}

}  // namespace

at::Tensor Adapter::base_term() const {
  return is_transposed == is_base_transposed ? base : base.t();
}

at::Tensor Adapter::update() const {
  const at::Tensor product = up.mm(down).mul(scale);
  return is_transposed ? product.t() : product;
}

at::Tensor make_adapted_weight(const Adapter& adapter) {
  claim_adapter_key();
  return at::detail::make_tensor<AdaptedWeightImpl>(adapter);
}

const Adapter* adapter_of(const at::Tensor& tensor) {
  if (!tensor.key_set().has(kAdapterKey)) {
    return nullptr;
  }

  const auto* impl =
      dynamic_cast<const AdaptedWeightImpl*>(tensor.unsafeGetTensorImpl());
  if (impl == nullptr) {
    throw Error(
        "the weight of a layer with a LoRA adapter has no data() of its own. "
        "Use detach(), or call merge_lora first");
  }
  return &impl->adapter();
}

}  // namespace levin::detail
