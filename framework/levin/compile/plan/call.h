#pragma once

#include <levin/compile/plan/expression.h>

namespace levin::detail::compile {

/// An operation of a tape, as the rules that lower it see it.
class Call {
 public:
  Call(const Tape& tape, const Operation& operation);

  /// Whether all its tensors are on the CPU, and have elements in memory that
  /// mean what they say.
  bool is_ordinary() const;

  /// Its arguments. The tensors among them have a geometry, but no memory.
  const std::vector<c10::IValue>& arguments() const { return arguments_; }
  int64_t integer(size_t argument) const {
    return arguments_[argument].toInt();
  }
  bool equals(size_t argument, int number) const;

  /// An argument that is a tensor or a number.
  Expression operator[](size_t argument) const;

  /// The tensors in an argument that is a list.
  std::vector<Value> list(size_t argument) const;

  /// What it writes to, or else its first result.
  const Value& target() const;

 private:
  const Tape& tape_;
  const Operation& operation_;
  std::vector<c10::IValue> arguments_;
};

/// A tensor on the meta device, on which views can be worked out.
at::Tensor stand_in(const Geometry& geometry);

}  // namespace levin::detail::compile
