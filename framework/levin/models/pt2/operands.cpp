#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/io/pt2_archive.h>
#include <levin/models/pt2/graph_reader.h>
#include <levin/support/text.h>

namespace levin::detail::pt2 {
namespace {

double read_float(const Json& value) {
  if (value == "Infinity" || value == "-Infinity") {
    return value == "Infinity" ? INFINITY : -INFINITY;
  }
  return value == "NaN" ? NAN : value.get<double>();
}

at::MemoryFormat read_memory_format(const Json& code) {
  switch (code.get<int64_t>()) {
    case 1:
      return at::MemoryFormat::Contiguous;
    case 2:
      return at::MemoryFormat::ChannelsLast;
    case 3:
      return at::MemoryFormat::ChannelsLast3d;
    case 4:
      return at::MemoryFormat::Preserve;
    default:
      throw Error("it uses the unknown memory format " + code.dump());
  }
}

at::Layout read_layout(const Json& code) {
  static const std::map<int64_t, at::Layout> layouts = {
      {1, at::kSparse},    {2, at::kSparseCsr}, {3, at::kSparseCsc},
      {4, at::kSparseBsr}, {5, at::kSparseBsc}, {7, at::kStrided}};

  const auto found = layouts.find(code.get<int64_t>());
  if (found == layouts.end()) {
    throw Error("it uses the unknown layout " + code.dump());
  }
  return found->second;
}

c10::IValue read_constant(const std::string& kind, const Json& value) {
  if (kind == "as_none") {
    return {};
  }
  if (kind == "as_int") {
    return value.get<int64_t>();
  }
  if (kind == "as_float") {
    return read_float(value);
  }
  if (kind == "as_bool") {
    return value.get<bool>();
  }
  if (kind == "as_string") {
    return value.get<std::string>();
  }
  if (kind == "as_complex") {
    return c10::complex<double>(read_float(value.at("real")),
                                read_float(value.at("imag")));
  }
  if (kind == "as_memory_format") {
    return read_memory_format(value);
  }
  if (kind == "as_layout") {
    return read_layout(value);
  }
  throw Error(fmt::format(
      "it has an argument of the kind \"{}\", which Levin cannot pass to an "
      "operator",
      abridged(kind)));
}

const Operand& operand_called(const Json& name, const Scope& scope) {
  const auto found = scope.find(name.get<std::string>());
  if (found == scope.end()) {
    throw Error(fmt::format("its graph uses {} before it is computed",
                            abridged(name.dump())));
  }
  return found->second;
}

Operand read_operand_of_kind(const std::string& kind, const Json& value,
                             const Scope& scope, at::DeviceType export_device) {
  using enum Operand::Kind;
  if (kind == "as_tensor") {
    return operand_called(value.at("name"), scope);
  }
  if (kind == "as_name") {
    return operand_called(value, scope);
  }
  if (kind == "as_scalar_type") {
    return {.kind = kType, .constant = pt2_scalar_type(value.get<int64_t>())};
  }
  if (kind == "as_device") {
    const at::Device device(value.at("type").get<std::string>());
    return {.kind = device.type() == export_device ? kDevice : kConstant,
            .constant = device};
  }

  // The kind of a list is the plural of its elements' kind.
  if (value.is_array() && kind.ends_with('s')) {
    Operand list{.kind = kList};
    for (const Json& element : value) {
      list.elements.push_back(read_operand_of_kind(
          kind.substr(0, kind.size() - 1), element, scope, export_device));
    }
    return list;
  }

  if (kind.starts_with("as_sym_") || kind == "as_optional_tensor") {
    return read_operand(value, scope, export_device);
  }
  return {.constant = read_constant(kind, value)};
}

}  // namespace

std::pair<const std::string&, const Json&> kind_and_value(const Json& choice) {
  const auto& members = choice.get_ref<const Json::object_t&>();
  if (members.size() != 1) {
    throw Error("its graph is damaged at " + abridged(choice.dump()));
  }
  return {members.front().first, members.front().second};
}

std::optional<std::string> name_in(const Json& argument) {
  const auto [kind, value] = kind_and_value(argument);
  const char* key = kind == "as_tensor" ? "name" : "as_name";
  return value.contains(key) ? std::optional(value.at(key).get<std::string>())
                             : std::nullopt;
}

Operand read_operand(const Json& argument, const Scope& scope,
                     at::DeviceType export_device) {
  const auto [kind, value] = kind_and_value(argument);
  return read_operand_of_kind(kind, value, scope, export_device);
}

}  // namespace levin::detail::pt2
