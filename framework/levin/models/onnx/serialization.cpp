// The field numbers are those of onnx.proto.
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/protobuf.h>
#include <levin/models/onnx/graph.h>

namespace levin::detail::onnx {
namespace {

std::string attribute_proto(const Attribute& attribute) {
  constexpr uint64_t kType = 20;
  std::string proto = bytes_field(1, attribute.name);
  if (const auto* number = std::get_if<double>(&attribute.value)) {
    return proto + float_field(2, *number) + integer_field(kType, 1);
  }
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    return proto + integer_field(3, *integer) + integer_field(kType, 2);
  }
  if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    return proto + bytes_field(4, *text) + integer_field(kType, 3);
  }

  for (const int64_t integer : std::get<Integers>(attribute.value)) {
    proto += integer_field(8, integer);
  }
  return proto + integer_field(kType, 7);
}

std::string node_proto(const Node& node) {
  std::string proto;
  for (const Wire& input : node.inputs) {
    proto += bytes_field(1, input.name);
  }
  for (const Wire& output : node.outputs) {
    proto += bytes_field(2, output.name);
  }
  proto += bytes_field(3, node.outputs.front().name) + bytes_field(4, node.op);
  for (const Attribute& attribute : node.attributes) {
    proto += bytes_field(5, attribute_proto(attribute));
  }
  return proto;
}

std::string tensor_proto(const std::string& name, const at::Tensor& tensor) {
  std::string proto;
  for (const int64_t size : tensor.sizes()) {
    proto += integer_field(1, size);
  }
  const at::Tensor dense = tensor.cpu().contiguous();
  return proto + integer_field(2, type_code(tensor.scalar_type())) +
         bytes_field(8, name) +
         bytes_field(9, {static_cast<const char*>(dense.const_data_ptr()),
                         dense.nbytes()});
}

std::string value_info_proto(const Port& port) {
  const Size batch = Size::of([](size_t i) { return kBatchSizes[i]; });

  // A dimension with neither a number nor a name may have any size.
  std::string shape;
  for (const Size& size : port.sizes) {
    const std::string name = size == batch ? bytes_field(2, "batch") : "";
    shape +=
        bytes_field(1, size.is_fixed() ? integer_field(1, size.fixed()) : name);
  }

  const std::string tensor_type =
      integer_field(1, type_code(port.wire.type)) + bytes_field(2, shape);
  return bytes_field(1, port.wire.name) +
         bytes_field(2, bytes_field(1, tensor_type));
}

}  // namespace

int64_t type_code(at::ScalarType type) {
  static const std::map<at::ScalarType, int64_t> codes = {
      {at::kFloat, 1},    {at::kByte, 2},    {at::kChar, 3},
      {at::kUInt16, 4},   {at::kShort, 5},   {at::kInt, 6},
      {at::kLong, 7},     {at::kBool, 9},    {at::kHalf, 10},
      {at::kDouble, 11},  {at::kUInt32, 12}, {at::kUInt64, 13},
      {at::kBFloat16, 16}};

  const auto found = codes.find(type);
  if (found == codes.end()) {
    throw Untranslatable{"on a tensor of " + type_name(type)};
  }
  return found->second;
}

std::string Graph::serialized() const {
  std::string graph;
  for (const Node& node : nodes_) {
    graph += bytes_field(1, node_proto(node));
  }
  graph += bytes_field(2, "model");

  constexpr size_t kLargestMessage = std::numeric_limits<int32_t>::max();
  for (const auto& [name, tensor] : constants_) {
    if (graph.size() + tensor.nbytes() > kLargestMessage - (1 << 20)) {
      throw Error(
          "export_onnx: the weights take more than the 2 GB that one ONNX file "
          "holds. Convert the module to float16, or export its parts");
    }
    graph += bytes_field(5, tensor_proto(name, tensor));
  }

  for (const Port& input : inputs_) {
    graph += bytes_field(11, value_info_proto(input));
  }
  for (const Port& output : outputs_) {
    graph += bytes_field(12, value_info_proto(output));
  }

  constexpr int64_t kIrVersion = 8;
  constexpr int64_t kOperatorSet = 18;
  return integer_field(1, kIrVersion) + bytes_field(2, "levin") +
         bytes_field(7, graph) +
         bytes_field(8, bytes_field(1, "") + integer_field(2, kOperatorSet));
}

}  // namespace levin::detail::onnx
