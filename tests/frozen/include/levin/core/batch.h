#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// Which part of a field is real, where a batch's fields differ in what their
/// rows stand for. Plugins are handed only that part.
struct Extent {
  /// What the rows stand for, such as "nodes". Fields of one level line up.
  std::string level;

  /// How many are real. They come first, and the rest is padding.
  int64_t real = 0;

  /// The dimension that counts them.
  int64_t dimension = 0;
};

/// Named tensors that belong together. Copying one copies no tensor data.
class LEVIN_API Batch {
 public:
  using Field = std::pair<std::string, at::Tensor>;

  Batch();
  Batch(std::initializer_list<Field> fields);
  Batch(const Batch& other);
  Batch(Batch&& other) noexcept;
  Batch& operator=(const Batch& other);
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  /// A missing field is an Error that lists the fields there are.
  const at::Tensor& operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  std::span<const Field> fields() const;

  /// Adds a field or replaces it.
  void set(std::string_view name, at::Tensor tensor);

  /// The count of real samples: the first field's length, unless it was set.
  int64_t size() const;
  void set_size(int64_t samples);

  /// A field's extent, or null. It lasts until the field's shape changes along
  /// that dimension.
  const Extent* extent(std::string_view name) const;
  void set_extent(std::string_view name, Extent extent);

 private:
  struct Data;
  Data& data();

  std::unique_ptr<Data> data_;  // null while empty
};

}  // namespace levin
