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

/// Says which rows of a field are real and which are padding, for batches whose
/// fields have different kinds of rows. Plugins receive only the real rows.
struct Extent {
  /// What the rows stand for, such as "nodes". Fields with the same level have
  /// corresponding rows.
  std::string level;

  /// The number of real rows. They come first, and the rest is padding.
  int64_t real = 0;

  /// The dimension along which the rows are counted.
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

  /// Throws an Error that lists the batch's fields if `name` is not among them.
  const at::Tensor& operator[](std::string_view name) const;
  bool contains(std::string_view name) const;
  std::span<const Field> fields() const;

  /// Adds a field or replaces it.
  void set(std::string_view name, at::Tensor tensor);

  /// The count of real samples: the first field's length, unless it was set.
  int64_t size() const;
  void set_size(int64_t samples);

  /// Returns a field's extent, or null if it has none. set() drops the extent
  /// if it changes the field's length along the extent's dimension.
  const Extent* extent(std::string_view name) const;
  void set_extent(std::string_view name, Extent extent);

 private:
  struct Data;
  Data& data();

  std::unique_ptr<Data> data_;  // null while empty
};

}  // namespace levin
