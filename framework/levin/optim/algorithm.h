#pragma once

#include <functional>
#include <memory>
#include <string>

#include <levin/core/group.h>
#include <levin/core/state_dict.h>
#include <levin/distributed/pieces.h>

namespace torch::optim {
class Optimizer;
}

namespace levin::detail {

using Closure = std::function<at::Tensor()>;

/// Why a step with a closure is not compiled.
constexpr std::string_view kUsesClosure =
    "gives its optimizer a closure, as L-BFGS needs";

/// Whether load() may keep the tensors that it is given. That saves the memory
/// of a copy, where they have just been read from a file.
enum class Ownership : uint8_t { kCopy, kTake };

/// An optimizer with its parameter groups and its state: either an update
/// rule, or a torch::optim optimizer.
class Algorithm {
 public:
  virtual ~Algorithm() = default;

  virtual std::string name() const = 0;

  /// The name of the matching class in PyTorch, such as "AdamW".
  virtual std::string class_name() const { return name(); }

  virtual NamedTensors parameters() const = 0;

  /// Stops training these parameters.
  virtual void exclude(const NamedTensors& unwanted) = 0;

  /// Throws if a parameter that needs a gradient does not suit the optimizer.
  virtual void check_parameters() {}

  /// Call after `parameter` has got new rows through set_data(). `from` is an
  /// int64 vector on its device: row i takes the state of the old row from[i],
  /// or starts afresh at -1. State without rows, such as a step count, stays.
  /// It does nothing if the parameter is not this optimizer's.
  virtual void resize(const at::Tensor& parameter, const at::Tensor& from) = 0;

  virtual void step(const Closure& closure) = 0;

  /// Steps unless the float32 scalar `skip` is 1. Most update rules leave that
  /// to the device, where the others wait for it.
  virtual void step_unless(const at::Tensor& skip) {
    if (skip.item<float>() == 0) {
      step({});
    }
  }

  virtual bool needs_closure() const { return false; }

  /// Whether it could as well be given the parameters in pieces.
  virtual bool is_elementwise() const { return false; }

  /// Divides the work and the state among the ranks, as far as it can. Returns
  /// false if every rank is left with all the state of some group.
  virtual bool shard(const Group& /*ranks*/, int64_t /*bucket_bytes*/) {
    return false;
  }

  virtual Group sharded_over() const { return {}; }

  /// It is empty if the algorithm needs the whole gradient.
  virtual Piece piece_of(const at::Tensor& /*parameter*/) const { return {}; }

  virtual size_t group_count() const = 0;
  virtual double lr(size_t group) const = 0;
  virtual void set_lr(size_t group, double lr) = 0;

  /// Sets SGD's momentum or Adam's first beta. Returns false if there is
  /// neither.
  virtual bool set_momentum(size_t group, double momentum) = 0;

  /// The names are "<parameter>/<PyTorch's name for the value>". Once it is
  /// sharded, every rank must call it, and some of the tensors are deferred.
  virtual void save(StateDict& state) const = 0;
  virtual void load(const StateDict& state, Ownership ownership) = 0;
};

std::unique_ptr<Algorithm> adapt_torch_optimizer(
    std::shared_ptr<torch::optim::Optimizer> optimizer,
    const NamedTensors& names);

}  // namespace levin::detail
