#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// Named values that go into a checkpoint. Tensors are held by reference, not
/// copied. Reading a missing name is an Error.
class LEVIN_API StateDict {
 public:
  StateDict();
  StateDict(const StateDict& other);
  StateDict& operator=(const StateDict& other);
  ~StateDict();

  void set(std::string_view name, const at::Tensor& tensor);
  void set_number(std::string_view name, double value);
  void set_integer(std::string_view name, int64_t value);
  void set_text(std::string_view name, std::string_view text);

  const at::Tensor& tensor(std::string_view name) const;
  double number(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  std::string text(std::string_view name) const;

  /// Copies the saved tensor into `target`, which must have its shape.
  void copy_to(std::string_view name, const at::Tensor& target) const;

  bool contains(std::string_view name) const;
  bool empty() const;

  /// In alphabetical order.
  std::vector<std::string> names() const;

  /// Adds all of `part`, with `prefix` before each name.
  void insert(std::string_view prefix, const StateDict& part);

  /// The values whose names start with `prefix`, without it.
  StateDict under(std::string_view prefix) const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
