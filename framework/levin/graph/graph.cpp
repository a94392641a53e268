#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/graph.h>

namespace levin {

std::string detail::name_of(const EdgeType& type) {
  return fmt::format("{}/{}/{}", type.source, type.relation, type.target);
}

std::vector<std::string> detail::path_of(std::string_view field) {
  std::vector<std::string> path(1);
  for (const char letter : field) {
    if (letter == '/') {
      path.emplace_back();
    } else {
      path.back() += letter;
    }
  }
  return path;
}

NodeDict node_dict(const Batch& batch, std::string_view attribute) {
  NodeDict found;
  for (const auto& [name, tensor] : batch.fields()) {
    const auto path = detail::path_of(name);
    if (path.size() == 2 && path[1] == attribute) {
      found.emplace(path[0], tensor);
    }
  }
  return found;
}

EdgeDict edge_dict(const Batch& batch, std::string_view attribute) {
  EdgeDict found;
  for (const auto& [name, tensor] : batch.fields()) {
    const auto path = detail::path_of(name);
    if (path.size() == 4 && path[3] == attribute) {
      found.emplace(EdgeType{path[0], path[1], path[2]}, tensor);
    }
  }
  return found;
}

std::vector<std::string> texts_of(const at::Tensor& field) {
  if (field.scalar_type() != at::kByte || field.dim() != 2) {
    throw Error(fmt::format(
        "texts_of: found {}, expected a row of uint8 for each graph",
        detail::describe(field)));
  }

  std::vector<std::string> texts;
  for (const auto& row : field.cpu().unbind()) {
    std::string& text = texts.emplace_back(detail::bytes_of(row.contiguous()));
    text.erase(text.find_last_not_of('\0') + 1);
  }
  return texts;
}

}  // namespace levin
