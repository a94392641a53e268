// The graph of the first call stays, and only its saved tensors are made again.
// So backward adds up the same gradients in the same order as without this.
#include <algorithm>

#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/models/recompute.h>
#include <levin/models/recompute/outside_state.h>
#include <levin/models/recompute/saved_tensor_hooks.h>
#include <levin/runtime/batch_moments.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/repeated_results.h>
#include <levin/runtime/steady_execution.h>
#include <levin/runtime/tuning.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

/// Ends the second call once it has made every saved tensor.
struct HasAllTensors {};

[[noreturn]] void fail_to_repeat(const std::string& difference) {
  throw Error(fmt::format(
      "recomputed: the function did something else when the backward pass "
      "called it again: {}. Keep the modes of its layers and all that "
      "it refers to as they are until then",
      difference));
}

std::vector<Submodule> modes_of(torch::nn::Module* module) {
  return module != nullptr ? submodules_of(*module) : std::vector<Submodule>();
}

/// One call of a function. The graph's nodes keep it alive.
class RecomputedCall : public std::enable_shared_from_this<RecomputedCall> {
 public:
  RecomputedCall(const std::vector<at::Tensor>& inputs, RunAgain again,
                 torch::nn::Module* module)
      : again_(std::move(again)),
        module_(module),
        modes_(modes_of(module)),
        norm_mask_(batch_norm_mask()) {
    add_device(at::kCPU);
    for (const at::Tensor& input : inputs) {
      // With its history, an input that is changed in place would keep the
      // graph alive that keeps this alive.
      const auto is_same = [&](const auto& other) {
        return other.is_same(input);
      };
      inputs_.push_back(
          {.data = input.defined() ? input.tensor_data() : input,
           .requires_grad = input.requires_grad(),
           .first_place = static_cast<size_t>(
               std::ranges::find_if(inputs, is_same) - inputs.begin())});
      if (input.defined()) {
        add_device(input.device());
      }
    }
  }

  void run_first(c10::function_ref<void()> first) {
    {
      // The hooks would miss what autograd's threads save for an inner
      // gradient.
      const SteadyExecution on_this_thread;
      const SavedTensorHooks hooks(
          std::bind_front(&RecomputedCall::pack, this));
      results_.during([&] { outside_.watch(first); });
    }
    // They were kept until now, since the function may take gradients itself.
    is_complete_ = true;
    for (const Saved& saved : saved_) {
      if (const auto slot = saved.slot.lock()) {
        slot->reset();
      }
    }
  }

 private:
  struct Input {
    at::Tensor data;
    bool requires_grad;
    size_t first_place;  // attention asks whether two of its inputs are one
  };

  struct Saved {
    std::weak_ptr<at::Tensor> slot;
    at::DimVector sizes;
    at::ScalarType type;
    bool requires_grad;
  };

  static at::DimVector sizes_of(const at::Tensor& tensor) {
    return tensor.is_nested() ? at::DimVector() : at::DimVector(tensor.sizes());
  }

  void add_device(at::Device device) {
    if (std::ranges::count(placements_, device, &Placement::device) == 0) {
      placements_.push_back(
          {.device = device,
           .precision = {.autocast_type = autocast_type_on(device.type())}});
      outside_.add_generator(global_generator(device));
    }
  }

  SavedTensorHooks::Unpack pack(const at::Tensor& tensor) {
    const auto slot = std::make_shared<at::Tensor>(tensor.tensor_data());
    saved_.push_back({.slot = slot,
                      .sizes = sizes_of(tensor),
                      .type = tensor.scalar_type(),
                      .requires_grad = tensor.requires_grad()});

    return [call = shared_from_this(), slot] {
      if (!slot->defined()) {
        call->run_again();
      }
      // Another backward pass computes it anew, which keeps the memory low.
      return call->is_complete_ ? std::exchange(*slot, {}) : *slot;
    };
  }

  std::vector<at::Tensor> stand_ins() const {
    std::vector<at::Tensor> tensors;
    for (const auto& [data, requires_grad, first_place] : inputs_) {
      if (first_place < tensors.size() || !data.defined()) {
        tensors.push_back(data.defined() ? tensors[first_place] : data);
        continue;
      }
      at::Tensor leaf = data.tensor_data().requires_grad_(requires_grad);
      tensors.push_back(outside_.is_written(data) ? leaf.clone() : leaf);
    }
    return tensors;
  }

  /// Calls `work` in the modes of the first call, from placements_[index] on.
  void in_first_precision(c10::function_ref<void()> work,
                          size_t index = 0) const {
    if (index == placements_.size()) {
      work();
      return;
    }
    const PrecisionGuard precision(placements_[index]);
    in_first_precision(work, index + 1);
  }

  void run_again() {
    const SteadyExecution on_this_thread;
    const UnflushedGuard unflushed;
    const NoAutocastGuard no_autocast;
    const auto put_mask_back = c10::make_scope_exit(
        [outer = std::exchange(batch_norm_mask(), norm_mask_)] {
          batch_norm_mask() = outer;
        });

    // A module's own train() may do more, so it is not called without need.
    const std::vector<Submodule> now = modes_of(module_);
    const bool has_other_modes = !std::ranges::equal(
        now, modes_, {}, &Submodule::is_training, &Submodule::is_training);
    const auto put_modes_back = c10::make_scope_exit([&] {
      if (has_other_modes) {
        set_modes(now);
      }
    });
    if (has_other_modes) {
      set_modes(modes_);
    }

    outside_.rewound([this] {
      const c10::AutoGradMode with_gradients(true);
      in_first_precision([this] { fill_slots(); });
    });
  }

  void fill_slots() {
    std::vector<std::pair<at::Tensor, int64_t>> made;  // with their versions
    const auto take =
        [&](const at::Tensor& tensor) -> SavedTensorHooks::Unpack {
      const Saved& saved = saved_.at(made.size());
      if (sizes_of(tensor) != saved.sizes ||
          tensor.scalar_type() != saved.type) {
        fail_to_repeat(fmt::format("it saved a {} in place of a {}{}",
                                   describe(tensor), type_name(saved.type),
                                   c10::str(at::IntArrayRef(saved.sizes))));
      }
      if (tensor.requires_grad() != saved.requires_grad) {
        fail_to_repeat("it saved another " + describe(tensor));
      }
      at::Tensor data = tensor.tensor_data();
      made.emplace_back(data, data._version());
      if (made.size() == saved_.size()) {
        throw HasAllTensors();
      }
      return [data] { return data; };
    };

    try {
      const std::vector<at::Tensor> inputs = stand_ins();
      const SavedTensorHooks hooks(take);
      results_.during([&] { again_(inputs); });
      fail_to_repeat(fmt::format("it saved {} tensors in place of {}",
                                 made.size(), saved_.size()));
    } catch (const HasAllTensors&) {
      for (size_t i = 0; i < made.size(); ++i) {
        if (const auto slot = saved_[i].slot.lock()) {
          const auto& [data, version] = made[i];
          TORCH_CHECK(data._version() == version, "recomputed: a ",
                      describe(data),
                      " that backward needs has been changed in place");
          *slot = data;
        }
      }
    }
  }

  RunAgain again_;
  torch::nn::Module* module_;  // again_ keeps it alive
  std::vector<Submodule> modes_;
  std::vector<Input> inputs_;
  std::vector<Placement> placements_;
  at::Tensor norm_mask_;
  OutsideState outside_;
  RepeatedResults results_;

  std::vector<Saved> saved_;
  bool is_complete_ = false;
};

}  // namespace

void run_recomputed(const std::vector<at::Tensor>& inputs,
                    c10::function_ref<void()> first, RunAgain again,
                    torch::nn::Module* module) {
  if (c10::GradMode::is_enabled()) {
    std::make_shared<RecomputedCall>(inputs, std::move(again), module)
        ->run_first(first);
  } else {
    first();
  }
}

}  // namespace levin::detail
