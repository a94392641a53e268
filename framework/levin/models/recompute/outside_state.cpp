#include <algorithm>
#include <ranges>

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/compile/record/operators.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/models/recompute/outside_state.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

/// Those that watch this thread, from the outermost function on.
thread_local std::vector<OutsideState*> watching_states;

/// An operator's schema says all that matters, so those that it calls, and
/// those that a watcher calls, are passed over.
thread_local int operator_depth = 0;

const c10::StorageImpl* memory_behind(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage()
             ? tensor.storage().unsafeGetStorageImpl()
             : nullptr;
}

void set_version(const at::Tensor& tensor, int64_t version) {
  c10::VariableVersion counter =
      tensor.unsafeGetTensorImpl()->version_counter();
  counter.set_version(version);
}

/// Autograd does not notice it.
void put_back(const at::Tensor& target, const at::Tensor& values,
              int64_t version) {
  target.copy_(values);
  set_version(target, version);
}

}  // namespace

OutsideState::Leaf::Leaf(const at::Tensor& leaf)
    : tensor(leaf.getIntrusivePtr()),
      data(leaf.tensor_data()),
      requires_grad(leaf.requires_grad()) {}

OutsideState::Leaf OutsideState::Leaf::put_back() const {
  const at::Tensor leaf(tensor.lock());
  if (!leaf.defined() || !leaf.is_leaf()) {
    return *this;
  }
  Leaf until_now(leaf);
  if (memory_behind(leaf) != memory_behind(data)) {
    leaf.set_data(data);
  }
  if (leaf.requires_grad() != requires_grad) {
    leaf.set_requires_grad(requires_grad);
  }
  return until_now;
}

void OutsideState::watch(c10::function_ref<void()> function) {
  const auto before = [](const at::RecordFunction& call) {
    if (operator_depth++ == 0) {
      tell_watchers(&OutsideState::before_operator, call);
    }
    return std::unique_ptr<at::ObserverContext>();
  };
  const auto after = [](const at::RecordFunction& call, at::ObserverContext*) {
    if (--operator_depth == 0) {
      tell_watchers(&OutsideState::after_operator, call);
    }
  };

  const at::CallbackHandle handle =
      at::addThreadLocalCallback(at::RecordFunctionCallback(before, after)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  watching_states.push_back(this);
  const auto stop = c10::make_scope_exit([&] {
    watching_states.pop_back();
    at::removeCallback(handle);
    made_.clear();
  });
  function();
  if (!failure_.empty()) {
    throw Error(failure_);
  }
}

// LibTorch would only log an observer's exception, and the second call would
// then not be rewound.
void OutsideState::tell_watchers(Observer observer,
                                 const at::RecordFunction& call) {
  for (OutsideState* state : watching_states) {
    try {
      (state->*observer)(call);
    } catch (const std::exception& error) {
      state->failure_ =
          fmt::format("recomputed: cannot keep track of the tensors of {}: {}",
                      call.name(), message_of(error));
    }
  }
}

void OutsideState::before_operator(const at::RecordFunction& call) {
  const auto name = call.operator_name();
  const auto op =
      name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  const auto inputs = call.inputs();
  for (size_t i = 0; op && i < inputs.size(); ++i) {
    if (inputs[i].isGenerator()) {
      add_generator(inputs[i].toGenerator());
    }
    compile::for_each_tensor(inputs[i], [&](const at::Tensor& tensor, int32_t) {
      note_use(tensor, compile::may_write_to(*op, i));
    });
  }
}

void OutsideState::note_use(const at::Tensor& tensor, bool is_target) {
  const c10::StorageImpl* memory = memory_behind(tensor);
  if (memory == nullptr || made_.contains(memory) || tensor.is_inference()) {
    return;
  }
  if (!reads_.contains(memory)) {
    reads_.emplace(
        memory, Read{.storage = tensor.storage().getWeakStorageImpl(),
                     .counter = tensor.unsafeGetTensorImpl()->version_counter(),
                     .version = tensor._version(),
                     .description = describe(tensor)});
  }
  if (tensor.is_leaf() && !tensor.is_view()) {
    leaves_.try_emplace(tensor.unsafeGetTensorImpl(), tensor);
  }
  if (is_target) {
    const at::Tensor target = tensor.tensor_data();
    writes_.push_back({.target = target,
                       .values_before = target.clone(),
                       .version_before = target._version()});
  }
}

void OutsideState::after_operator(const at::RecordFunction& call) {
  for (const c10::IValue& output : call.outputs()) {
    compile::for_each_tensor(output, [&](const at::Tensor& tensor, int32_t) {
      if (!reads_.contains(memory_behind(tensor))) {
        made_.insert(memory_behind(tensor));
      }
    });
  }
}

void OutsideState::add_generator(const at::Generator& generator) {
  if (!generator.defined() ||
      std::ranges::any_of(draws_, [&](const auto& draws) {
        return draws->generator == generator;
      })) {
    return;
  }
  on_host(
      {"noting the random state", Timing::kInPlace},
      [draws = draws_.emplace_back(std::make_shared<Draws>(Draws{generator}))] {
        draws->state_before = generator_state(draws->generator);
      });
}

bool OutsideState::is_written(const at::Tensor& tensor) const {
  return std::ranges::any_of(writes_, [&](const Write& write) {
    return memory_behind(write.target) == memory_behind(tensor);
  });
}

void OutsideState::rewound(c10::function_ref<void()> function) const {
  std::vector<Write> now;
  std::set<const c10::StorageImpl*> written;
  for (const Write& write : writes_) {
    now.push_back(
        {write.target, write.target.clone(), write.target._version()});
    written.insert(memory_behind(write.target));
  }
  for (const auto& [memory, read] : reads_) {
    if (read.counter.current_version() != read.version &&
        !written.contains(memory)) {
      throw Error(fmt::format(
          "recomputed: the function read a {} that has been changed in place "
          "since, so the backward pass cannot call it again. Change a copy, or "
          "change it after backward",
          read.description));
    }
  }

  for (const Write& write : std::views::reverse(writes_)) {
    put_back(write.target, write.values_before, write.version_before);
  }
  std::vector<Leaf> leaves_now;
  leaves_now.reserve(leaves_.size());
  for (const auto& entry : leaves_) {
    leaves_now.push_back(entry.second.put_back());
  }
  on_host({"rewinding the random state", Timing::kInPlace}, [all = draws_] {
    for (const auto& draws : all) {
      draws->state_now = generator_state(draws->generator);
      set_generator_state(draws->generator, draws->state_before);
    }
  });

  std::exception_ptr failure;
  try {
    function();
  } catch (...) {
    failure = std::current_exception();
  }

  on_host({"restoring the random state", Timing::kInPlace}, [all = draws_] {
    for (const auto& draws : all) {
      set_generator_state(draws->generator, draws->state_now);
    }
  });
  for (const Leaf& leaf : leaves_now) {
    leaf.put_back();
  }
  for (const auto& [target, values, version] : now) {
    put_back(target, values, version);
  }
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace levin::detail
