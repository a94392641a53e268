// Turns the nodes of a .pt2 file's JSON into those of a Program.
#pragma once

#include <map>
#include <string>

#include <levin/io/json.h>
#include <levin/models/pt2/program.h>

namespace levin::detail::pt2 {

/// What the names of one graph stand for.
using Scope = std::map<std::string, Operand>;

inline Operand operand_in(Slot slot) {
  return {.kind = Operand::Kind::kSlot, .slot = slot};
}

/// The file writes a value of several possible kinds as {"kind": value}.
std::pair<const std::string&, const Json&> kind_and_value(const Json& choice);

/// The name of the tensor or the symbolic number that an argument is, if any.
std::optional<std::string> name_in(const Json& argument);

Operand read_operand(const Json& argument, const Scope& scope,
                     at::DeviceType export_device);

class GraphReader {
 public:
  /// It adds slots and layers to the program.
  GraphReader(Program& program, at::DeviceType export_device)
      : program_(program), export_device_(export_device) {}

  Slot add_slot() { return static_cast<Slot>(program_.slot_count++); }

  /// The position of the layer with this name, which it adds if need be.
  size_t add_layer(const std::string& name, const std::string& type);

  /// `scope` must have the graph's inputs.
  Block read_block(const Json& graph, Scope scope);

 private:
  Node read_node(const Json& node, const Scope& scope);
  Node read_operator_call(const std::string& target, const Json& inputs,
                          const Scope& scope);
  Node read_region(const std::string& target, const Json& inputs,
                   const Scope& scope);
  Block read_subgraph(const Json& input, const std::vector<Operand>& operands);
  std::vector<Operand> read_operands(const Json& inputs, size_t first,
                                     const Scope& scope) const;
  void add_results(const Json& output, Node& node, Scope& scope);
  size_t read_layer(const Json& node);

  Program& program_;
  at::DeviceType export_device_;
  std::map<std::string, size_t> layer_positions_;
};

}  // namespace levin::detail::pt2
