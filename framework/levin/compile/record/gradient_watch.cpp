#include <algorithm>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/compile/record/gradient_watch.h>
#include <levin/core/error.h>

namespace levin::detail::compile {
namespace {

bool is_same_memory(const at::Tensor& one, const at::Tensor& other) {
  if (!one.defined() || !other.defined()) {
    return one.defined() == other.defined();
  }
  return is_plain(one) && Geometry::of(one).describes(other) &&
         one.is_alias_of(other);
}

at::Tensor gradient_of(const WeakTensor& parameter) {
  const at::Tensor tensor = parameter.lock();
  return tensor.defined() ? tensor.grad() : tensor;
}

void set_gradient(const WeakTensor& parameter, const at::Tensor& gradient) {
  if (const at::Tensor tensor = parameter.lock(); tensor.defined()) {
    tensor.mutable_grad() = gradient;
  }
}

[[noreturn]] void fail_on_other_gradients() {
  throw Error(
      "trainer.compile: in the middle of the step, the parameters have other "
      "gradients than when it was recorded. A hook that sets or drops "
      "gradients there must do so on every step, or else set compile to false");
}

}  // namespace

void GradientWatch::watch(const at::Tensor& parameter) {
  if (parameter.is_leaf() &&
      watched_.insert(parameter.unsafeGetTensorImpl()).second) {
    leaves_.push_back({.parameter = parameter,
                       .had_gradient_at_first = parameter.grad().defined()});
    take_snapshot(leaves_.size() - 1);
  }
}

void GradientWatch::take_snapshot(size_t leaf) {
  const at::Tensor& gradient = leaves_[leaf].parameter.grad();
  leaves_[leaf].before =
      gradient.defined() ? gradient.variable_data() : gradient;
  if (gradient.defined() && is_plain(gradient)) {
    unfetched_.emplace(gradient.storage().unsafeGetStorageImpl(), leaf);
    if (gradient.is_view()) {
      borrowed_.push_back(leaves_[leaf].before);
    }
  }
}

void GradientWatch::begin_stretch() {
  stretch_start_ = tape_.instructions.size();
  for (size_t leaf = 0; leaf < leaves_.size(); ++leaf) {
    take_snapshot(leaf);
  }
}

void GradientWatch::prepend(HostCall call) {
  auto& all = tape_.instructions;
  const auto position = static_cast<std::ptrdiff_t>(stretch_start_++);
  all.emplace_back(std::move(call));
  std::rotate(all.begin() + position, all.end() - 1, all.end());
}

void GradientWatch::fetch_if_gradient(const at::Tensor& tensor) {
  if (!is_plain(tensor)) {
    return;
  }
  // On several ranks, the gradients of a bucket are views of one storage.
  const c10::StorageImpl* storage = tensor.storage().unsafeGetStorageImpl();
  std::set<size_t> sharing;
  for (auto [next, end] = unfetched_.equal_range(storage); next != end;
       ++next) {
    sharing.insert(next->second);
  }
  if (sharing.empty()) {
    return;
  }
  unfetched_.erase(storage);

  std::vector<std::pair<WeakTensor, Geometry>> expected;
  expected.reserve(sharing.size());
  for (const size_t leaf : sharing) {
    expected.emplace_back(leaves_[leaf].parameter,
                          Geometry::of(leaves_[leaf].before));
  }
  const auto fetch = [expected] {
    at::Tensor first = gradient_of(expected.front().first);
    for (const auto& [parameter, geometry] : expected) {
      const at::Tensor now = gradient_of(parameter);
      if (!geometry.describes(now) || !now.is_alias_of(first)) {
        fail_on_other_gradients();
      }
    }
    return first;
  };
  prepend({.label = fmt::format("fetching gradients {}", sharing),
           .timing = Timing::kBefore,
           .source = fetch,
           .result = buffers_.add(leaves_[*sharing.begin()].before,
                                  Buffer::Kind::kFed)});
}

void GradientWatch::end_stretch() {
  std::vector<size_t> changed;
  for (size_t i = 0; i < leaves_.size(); ++i) {
    if (!is_same_memory(leaves_[i].before, leaves_[i].parameter.grad())) {
      changed.push_back(i);
    }
  }
  if (!changed.empty()) {
    // It comes first, since it may fetch gradients that are then dropped.
    record_assignment(changed);
    record_drop(changed);
  }

  unfetched_.clear();
  for (Leaf& leaf : leaves_) {
    leaf.before.reset();
  }
}

// Dropping them at the start frees their memory for the new ones.
void GradientWatch::record_drop(const std::vector<size_t>& changed) {
  std::vector<WeakTensor> dropped;
  dropped.reserve(changed.size());
  for (const size_t i : changed) {
    dropped.emplace_back(leaves_[i].parameter);
  }

  // For these, the recording cannot show whether the step called zero_grad().
  std::vector<WeakTensor> empty;
  for (const Leaf& leaf : leaves_) {
    if (!leaf.before.defined()) {
      empty.emplace_back(leaf.parameter);
    }
  }

  const auto drop = [dropped, empty](std::span<const at::Tensor> /*none*/) {
    for (const WeakTensor& parameter : empty) {
      if (gradient_of(parameter).defined()) {
        fail_on_other_gradients();
      }
    }
    for (const WeakTensor& parameter : dropped) {
      set_gradient(parameter, {});
    }
  };
  prepend({.label = fmt::format("dropping gradients {}", changed),
           .timing = Timing::kBefore,
           .work = drop});
}

void GradientWatch::record_assignment(const std::vector<size_t>& changed) {
  std::vector<size_t> assigned;
  std::vector<WeakTensor> parameters;
  std::vector<ValueId> gradients;
  for (const size_t i : changed) {
    if (const at::Tensor& gradient = leaves_[i].parameter.grad();
        gradient.defined()) {
      fetch_if_gradient(gradient);
      assigned.push_back(i);
      parameters.emplace_back(leaves_[i].parameter);
      gradients.push_back(buffers_.value_of(gradient));
    }
  }

  const auto assign = [parameters](std::span<const at::Tensor> values) {
    for (size_t i = 0; i < parameters.size(); ++i) {
      set_gradient(parameters[i], values[i]);
    }
  };
  tape_.instructions.emplace_back(
      HostCall{.label = fmt::format("setting gradients {}", assigned),
               .timing = Timing::kAfter,
               .work = assign,
               .inputs = gradients,
               .takes_inputs_over = true});
}

std::vector<at::Tensor> GradientWatch::finish(Guards& guards) {
  std::vector<std::pair<WeakTensor, bool>> expected;
  std::vector<at::Tensor> gradients = std::exchange(borrowed_, {});
  for (const Leaf& leaf : std::exchange(leaves_, {})) {
    expected.emplace_back(leaf.parameter, leaf.had_gradient_at_first);
    const at::Tensor& gradient = leaf.parameter.grad();
    if (gradient.defined() && is_plain(gradient)) {
      gradients.push_back(gradient);
    }
  }

  guards.add_requirement("which parameters have a gradient", [expected] {
    return std::ranges::all_of(expected, [](const auto& entry) {
      return gradient_of(entry.first).defined() == entry.second;
    });
  });
  return gradients;
}

}  // namespace levin::detail::compile
