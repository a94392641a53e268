#pragma once

#include <map>
#include <memory>
#include <set>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/core/tensor.h>

namespace at {
struct RecordFunction;
}

namespace levin::detail {

/// The tensors and generators that a function uses without having made them.
///
/// A second call must find them as the first did, and must leave no trace. So
/// batch norm counts a batch once, and dropout draws the same mask.
class OutsideState {
 public:
  /// Calls the function for the first time, and watches its operators.
  void watch(c10::function_ref<void()> function);

  /// Call before watch(), for a generator that operators use without naming it.
  void add_generator(const at::Generator& generator);

  bool is_written(const at::Tensor& tensor) const;

  /// Calls `function` with all of it as it was before the first call. Throws if
  /// a tensor that was only read has changed since.
  void rewound(c10::function_ref<void()> function) const;

 private:
  struct Write {
    at::Tensor target;
    at::Tensor values_before;
    int64_t version_before;
  };

  struct Read {
    /// It keeps other memory from getting the same address.
    c10::weak_intrusive_ptr<c10::StorageImpl> storage;
    c10::VariableVersion counter;
    int64_t version;
    std::string description;
  };

  /// A parameter or a buffer, which may be frozen or given other memory.
  struct Leaf {
    c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> tensor;
    at::Tensor data;
    bool requires_grad;

    explicit Leaf(const at::Tensor& leaf);

    /// Makes the tensor as it was, and returns how it has been until now.
    Leaf put_back() const;
  };

  /// A replay of a compiled step fills these in again, so they are shared.
  struct Draws {
    at::Generator generator;
    at::Tensor state_before{};
    at::Tensor state_now{};
  };

  using Observer = void (OutsideState::*)(const at::RecordFunction& call);
  static void tell_watchers(Observer observer, const at::RecordFunction& call);

  void before_operator(const at::RecordFunction& call);
  void after_operator(const at::RecordFunction& call);
  void note_use(const at::Tensor& tensor, bool is_target);

  std::vector<Write> writes_;
  std::map<const c10::StorageImpl*, Read> reads_;
  std::map<const c10::TensorImpl*, Leaf> leaves_;
  std::vector<std::shared_ptr<Draws>> draws_;

  /// The memory that the first call has made so far.
  std::set<const c10::StorageImpl*> made_;

  /// Why an operator of the first call could not be watched.
  std::string failure_;
};

}  // namespace levin::detail
