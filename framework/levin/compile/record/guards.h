#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <levin/compile/geometry.h>

namespace levin::detail::compile {

/// What must be as it was for a recording to hold. These are checked before
/// every replay, so they are cheap.
class Guards {
 public:
  /// Adds a tensor that outlives the step.
  void add_tensor(const at::Tensor& tensor);

  /// `subject` says what `holds` looks at. It must be a literal.
  void add_requirement(std::string_view subject, std::function<bool()> holds);

  /// Whether the tensors still have their memory and their shapes. If not, the
  /// recording is of no further use.
  bool tensors_are_in_place() const;

  /// Names something else that has changed, which may change back.
  std::optional<std::string_view> changed_subject() const;

 private:
  struct TensorGuard {
    WeakTensor tensor;
    const c10::StorageImpl* storage;
    Geometry geometry;
    bool requires_grad;
  };

  struct Requirement {
    std::string_view subject;
    std::function<bool()> holds;
  };

  std::vector<TensorGuard> tensors_;
  std::vector<Requirement> requirements_;
};

}  // namespace levin::detail::compile
