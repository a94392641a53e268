#include <unordered_map>

#include <ATen/EmptyTensor.h>

#include <levin/runtime/kernels/add_routine.h>

namespace levin::detail {
namespace {

/// It is filled once, before any thread has a Tuning.
std::unordered_map<c10::OperatorName, RoutineMaker>& routine_makers() {
  static auto* const makers =
      new std::unordered_map<c10::OperatorName, RoutineMaker>;
  return *makers;
}

}  // namespace

bool is_real_float32(const at::Tensor& tensor) {
  return tensor.scalar_type() == at::kFloat && !tensor.is_neg() &&
         tensor.numel() > 0;
}

bool is_small_row(const at::Tensor& tensor, int64_t most_elements) {
  return is_real_float32(tensor) && tensor.is_contiguous() &&
         tensor.numel() <= most_elements;
}

void list_routine(c10::OperatorName name, RoutineMaker make) {
  routine_makers().emplace(std::move(name), make);
}

std::optional<Routine> find_routine(const c10::OperatorName& name,
                                    c10::ArrayRef<c10::IValue> arguments) {
  const auto found = routine_makers().find(name);
  return found == routine_makers().end() ? std::nullopt
                                         : found->second(arguments);
}

c10::SmallVector<at::Tensor, 3> run_routine(
    const Routine& routine, c10::ArrayRef<c10::IValue> arguments) {
  c10::SmallVector<void*, 8> addresses;
  for (const c10::IValue& argument : arguments) {
    if (argument.isTensor() && argument.toTensor().defined()) {
      // A mutable pointer would make a copy-on-write tensor copy itself.
      addresses.push_back(
          const_cast<void*>(argument.toTensor().const_data_ptr()));
    }
  }

  c10::SmallVector<at::Tensor, 3> results;
  for (const at::DimVector& sizes : routine.results) {
    results.emplace_back(at::detail::empty_cpu(sizes, at::kFloat));
    addresses.push_back(results.back().data_ptr());
  }
  routine.run(std::span<void* const>(addresses));
  return results;
}

}  // namespace levin::detail
