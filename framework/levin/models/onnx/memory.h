// A recording has storages, views of them and writes in place. ONNX has only
// values, so this finds the value that a view has at each point.
#pragma once

#include <vector>

#include <levin/models/onnx/graph.h>

namespace levin::detail::onnx {

/// How a tensor lies in its storage, in elements. A dimension of size 1 has the
/// stride 0.
struct Layout {
  at::ScalarType type;
  Sizes sizes{};
  Sizes strides{};
  Size offset{};

  static Layout flat(at::ScalarType type, const Size& length);

  bool operator==(const Layout&) const = default;
};

/// One storage.
class Memory {
 public:
  Memory(Graph& graph, const Size& bytes) : graph_(graph), bytes_(bytes) {}

  bool is_blank() const { return writes_.empty(); }

  /// `value` has the layout's sizes and type.
  void write(const Layout& layout, const Wire& value);
  Wire read(const Layout& layout);

 private:
  struct Write {
    Layout layout;
    Wire value;
  };

  Size length_as(at::ScalarType type) const;
  void join_writes(at::ScalarType type);

  Graph& graph_;
  Size bytes_;
  std::vector<Write> writes_;  // oldest first
};

}  // namespace levin::detail::onnx
