// Finds the model's weights among all that a training script has saved.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/pt2_archive.h>
#include <levin/io/torch_save.h>

namespace levin::detail {
namespace {

struct PyMember {
  std::string name;
  const PyValue* value;
};

bool has_members(const PyValue& value) {
  return value.kind == PyValue::Kind::kDict ||
         value.kind == PyValue::Kind::kSequence;
}

/// The entries of a dict, or the items of a list under their positions.
std::vector<PyMember> members_of(const PyValue& value) {
  std::vector<PyMember> members;
  for (const auto& [key, member] : value.entries) {
    const bool is_integer = key->kind == PyValue::Kind::kInteger;
    members.push_back(
        {is_integer ? std::to_string(key->integer) : key->text, member});
  }
  if (value.kind == PyValue::Kind::kSequence) {
    for (const PyValue* item : value.items) {
      members.push_back({std::to_string(members.size()), item});
    }
  }
  return members;
}

std::string describe_pickled(const PyValue& value) {
  if (value.function() == "torch._utils._rebuild_qtensor") {
    return "a quantized tensor";
  }
  if (value.function() == "torch._utils._rebuild_meta_tensor_no_storage") {
    return "a meta tensor, which has no values";
  }
  if (is_pickled_tensor(value)) {
    return "a tensor of a type or class that Levin cannot read";
  }
  if (!value.function().empty()) {
    return "an object of the class " + abridged(value.function());
  }
  return "a Python value that is not a tensor";
}

bool is_dict_of_tensors(const PyValue& value) {
  return std::ranges::any_of(value.entries, [](const auto& entry) {
    return is_pickled_tensor(*entry.second);
  });
}

/// Every dict that has a tensor, under its dotted key. The state of optimizers
/// and the extra state of modules are left out, since they are never weights.
std::vector<PyMember> dicts_of_tensors(const PyValue& root) {
  constexpr int kDeepest = 8;
  std::vector<PyMember> found;
  std::set<const PyValue*> seen = {&root};
  std::vector<PyMember> level = {{"", &root}};
  for (int depth = 0; depth < kDeepest; ++depth) {
    for (const auto& [key, value] : std::exchange(level, {})) {
      if (value->find("param_groups") != nullptr) {
        continue;
      }
      if (is_dict_of_tensors(*value)) {
        found.push_back({key, value});
      }
      const std::string prefix = depth == 0 ? "" : key + ".";
      for (const auto& [name, member] : members_of(*value)) {
        if (has_members(*member) && !is_extra_state(name) &&
            seen.insert(member).second) {
          level.push_back({prefix + abridged(name), member});
        }
      }
    }
  }
  return found;
}

Names keys_of(const std::vector<PyMember>& dicts) {
  Names keys;
  for (const auto& dict : dicts) {
    keys.push_back(dict.name);
  }
  return keys;
}

/// Follows a dotted key. The names along the way may have dots of their own.
const PyValue* value_under(const PyValue& value, std::string_view key) {
  for (const auto& [name, member] : members_of(value)) {
    if (key == name) {
      return member;
    }
    if (key.starts_with(name + ".")) {
      if (const auto* found =
              value_under(*member, key.substr(name.size() + 1))) {
        return found;
      }
    }
  }
  return nullptr;
}

/// Whether the dict has one of the names, with or without a prefix. A prefix
/// must not rule a dict out, or an average without one would be taken in place
/// of the model that was saved as "module.weight".
bool has_any_name(const PyValue& dict,
                  const std::set<std::string_view>& names) {
  for (const auto& entry : dict.entries) {
    std::string_view name = entry.first->text;
    while (!names.contains(name) && name.find('.') != std::string::npos) {
      name.remove_prefix(name.find('.') + 1);
    }
    if (names.contains(name) && is_pickled_tensor(*entry.second)) {
      return true;
    }
  }
  return false;
}

const PyValue& find_state_dict(const PyValue& root, const WeightsQuery& query) {
  // Without a key, Lightning's name for the weights comes first.
  const PyValue* named =
      value_under(root, query.key.empty() ? "state_dict" : query.key);
  if (named != nullptr && is_dict_of_tensors(*named)) {
    return *named;
  }

  const std::vector<PyMember> dicts = dicts_of_tensors(root);
  if (dicts.empty()) {
    const std::string found = is_pickled_tensor(root) ? "a single tensor"
                              : root.function().empty()
                                  ? "no dict of tensors"
                                  : describe_pickled(root);
    throw Error(fmt::format(
        "it holds {}. Expected the result of torch.save(model.state_dict(), "
        "path)",
        found));
  }
  if (!query.key.empty()) {
    throw Error("it has " +
                no_such("dict of tensors", query.key, keys_of(dicts)));
  }
  if (dicts.size() == 1) {
    return *dicts.front().value;
  }

  const std::set<std::string_view> names(query.names.begin(),
                                         query.names.end());
  std::vector<PyMember> fitting = dicts;
  std::erase_if(fitting, [&](const PyMember& dict) {
    return !has_any_name(*dict.value, names);
  });

  // The outermost dict has no key, so an empty key chooses it.
  if (fitting.empty() ||
      (fitting.size() > 1 && fitting.front().value != &root)) {
    throw Error(
        fmt::format("it holds several dicts of tensors: {}. Choose one with "
                    "LoadWeightsOptions::key",
                    quoted_list(keys_of(fitting.empty() ? dicts : fitting))));
  }
  return *fitting.front().value;
}

SavedWeights weights_of_program(TorchArchive& archive) {
  SavedWeights saved;
  for (const auto& weight : read_pt2_weights(archive)) {
    saved.tensors.set(weight.key(), weight->detach());
  }
  return saved;
}

void refuse_torchscript(TorchArchive& archive) {
  if (archive.has_record("constants.pkl")) {
    throw Error(
        "it is a TorchScript archive, as torch.jit.save and torch::save write "
        "them. Open it with levin::Exported or torch::load, or save its "
        "state_dict() in Python");
  }
}

}  // namespace

SavedWeights read_torch_save(const std::filesystem::path& path,
                             const WeightsQuery& query) {
  try {
    TorchArchive archive(path);
    if (is_pt2(archive)) {
      return weights_of_program(archive);
    }
    refuse_torchscript(archive);
    const Pickle pickle(archive.text("data.pkl"));

    // LibTorch's pickle_save wraps a dict in a call that records its C++ type.
    const PyValue* root = &pickle.root();
    if (root->function() == "torch.jit._pickle.restore_type_tag") {
      root = &root->arguments().item(0);
    }

    SavedWeights saved;
    for (const auto& [name, value] :
         members_of(find_state_dict(*root, query))) {
      if (const at::Tensor tensor = archive.tensor(*value); tensor.defined()) {
        saved.tensors.set(name, tensor);
      } else {
        saved.others[name] = describe_pickled(*value);
      }
    }
    return saved;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: cannot be read as a state dict: {}",
                            path.string(), message_of(error)));
  }
}

}  // namespace levin::detail
