#include <map>

#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/state_dict.h>
#include <levin/core/tensors.h>
#include <levin/support/sparse.h>
#include <levin/support/text.h>

namespace levin {

struct StateDict::Data {
  std::map<std::string, at::Tensor, std::less<>> tensors;
};

StateDict::StateDict() : data_(std::make_unique<Data>()) {}

StateDict::StateDict(const StateDict& other)
    : data_(std::make_unique<Data>(*other.data_)) {}

StateDict& StateDict::operator=(const StateDict& other) {
  if (this != &other) {
    *data_ = *other.data_;
  }
  return *this;
}

StateDict::~StateDict() = default;

void StateDict::set(std::string_view name, const at::Tensor& tensor) {
  if (!tensor.defined()) {
    throw Error(
        fmt::format("cannot save \"{}\": the tensor is undefined", name));
  }
  data_->tensors.insert_or_assign(std::string(name), tensor.detach());
}

void StateDict::set_number(std::string_view name, double value) {
  set(name, at::scalar_tensor(value, at::kDouble));
}

void StateDict::set_integer(std::string_view name, int64_t value) {
  set(name, at::scalar_tensor(value, at::kLong));
}

void StateDict::set_text(std::string_view name, std::string_view text) {
  set(name, detail::tensor_of_bytes(text));
}

const at::Tensor& StateDict::tensor(std::string_view name) const {
  const auto found = data_->tensors.find(name);
  if (found == data_->tensors.end()) {
    throw Error("the saved state has " +
                detail::no_such("value", name, names()));
  }
  return found->second;
}

double StateDict::number(std::string_view name) const {
  return tensor(name).item<double>();
}

int64_t StateDict::integer(std::string_view name) const {
  return tensor(name).item<int64_t>();
}

std::string StateDict::text(std::string_view name) const {
  return detail::bytes_of(tensor(name));
}

void StateDict::copy_to(std::string_view name, const at::Tensor& target) const {
  const at::Tensor& saved = tensor(name);
  if (saved.sizes() != target.sizes()) {
    throw Error(fmt::format("the saved \"{}\" is {}, expected {}", name,
                            detail::describe(saved), detail::describe(target)));
  }
  const c10::NoGradGuard no_grad;
  const at::Tensor source = detail::in_layout_of(target, saved);
  if (target.layout() != at::kStrided) {
    target.resize_as_sparse_(source);  // it may store more or fewer elements
  }
  target.copy_(source);
}

bool StateDict::contains(std::string_view name) const {
  return data_->tensors.contains(name);
}

bool StateDict::empty() const {
  return data_->tensors.empty();
}

std::vector<std::string> StateDict::names() const {
  std::vector<std::string> names;
  names.reserve(data_->tensors.size());
  for (const auto& entry : data_->tensors) {
    names.push_back(entry.first);
  }
  return names;
}

void StateDict::insert(std::string_view prefix, const StateDict& part) {
  for (const auto& [name, tensor] : part.data_->tensors) {
    data_->tensors.insert_or_assign(std::string(prefix) + name, tensor);
  }
}

StateDict StateDict::under(std::string_view prefix) const {
  StateDict part;
  for (auto entry = data_->tensors.lower_bound(prefix);
       entry != data_->tensors.end() && entry->first.starts_with(prefix);
       ++entry) {
    part.data_->tensors.emplace(entry->first.substr(prefix.size()),
                                entry->second);
  }
  return part;
}

}  // namespace levin
