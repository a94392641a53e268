#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <levin/core/tensor.h>
#include <levin/models/onnx/size.h>

namespace levin::detail::onnx {

/// A tensor of the ONNX graph. An empty name leaves an optional input out.
struct Wire {
  std::string name{};
  at::ScalarType type = at::kFloat;
};

using Integers = std::vector<int64_t>;

struct Attribute {
  std::string name;
  std::variant<int64_t, double, std::string, Integers> value;
};

struct Node {
  std::string op;
  std::vector<Wire> inputs;
  std::vector<Wire> outputs;
  std::vector<Attribute> attributes{};

  /// If it is not empty, the node stands for something without a translation.
  /// That is only an error if an output needs it.
  std::string problem{};
};

/// An input or an output of the file.
struct Port {
  Wire wire;
  Sizes sizes;
};

/// An ONNX graph of operator set 18, as it is being built.
class Graph {
 public:
  /// The first one's first dimension is the batch size.
  Wire add_input(const std::string& name, at::ScalarType type, Sizes sizes);
  void add_output(const std::string& name, const Wire& wire, Sizes sizes);

  /// Adds a node, whose result has the type of its first input.
  Wire operator()(std::string_view op, const std::vector<Wire>& inputs,
                  const std::vector<Attribute>& attributes = {});

  /// The same for results of other types.
  std::vector<Wire> add_node(std::string_view op,
                             const std::vector<at::ScalarType>& types,
                             const std::vector<Wire>& inputs,
                             const std::vector<Attribute>& attributes = {});

  /// A node whose result is a bool.
  Wire test(std::string_view op, const std::vector<Wire>& inputs,
            const std::vector<Attribute>& attributes = {});

  bool is_result_of(std::string_view op, const Wire& wire) const;

  Wire untranslated(const std::string& problem, at::ScalarType type,
                    const std::vector<Wire>& inputs = {});

  Wire constant(const at::Tensor& tensor, const std::string& name = "");
  Wire number(const at::Scalar& value, at::ScalarType type);
  Wire integers(const Integers& values);

  /// An int64 vector or scalar, computed from the batch size where need be.
  Wire sizes(const Sizes& values);
  Wire size(const Size& value);

  // These add nothing if there is nothing to do, as far as they can tell.
  Wire cast(const Wire& wire, at::ScalarType type);
  Wire transpose(const Wire& wire, const Integers& order);
  Wire reshape(const Wire& wire, const Sizes& to);
  Wire expand(const Wire& wire, const Sizes& to);
  Wire slice(const Wire& wire, int64_t axis, const Size& start,
             const Size& length);

  /// Where has no kernel for bools in ONNX Runtime.
  Wire where(const Wire& condition, const Wire& yes, const Wire& no);

  /// Drops what the outputs do not need. Throws an Error if something that they
  /// need has no translation.
  void prune();

  /// The bytes of a ModelProto.
  std::string serialized() const;

 private:
  std::string unique_name(std::string name);

  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<Node> nodes_;
  std::map<std::string, at::Tensor> constants_;
  std::set<std::string> names_;
  std::optional<Wire> batch_size_;
};

/// ONNX's number for a type.
int64_t type_code(at::ScalarType type);

}  // namespace levin::detail::onnx
