#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/options.h>
#include <levin/optim/optimizer.h>
#include <levin/plugin/behaviours.h>
#include <levin/plugin/network.h>

namespace levin {

namespace detail {
struct ContextData;
}

/// The live part of a plugin's options, and the host's services. It is a
/// handle: a plugin may keep a copy, which stays current.
class LEVIN_API Context {
 public:
  explicit Context(std::shared_ptr<detail::ContextData> data);

  /// The number of optimizer steps so far, and the epoch from 0.
  int64_t global_step() const;
  int64_t current_epoch() const;

  /// This batch's Step::loss, which may be undefined, and its Step::weight.
  const at::Tensor& base_loss() const;
  double step_weight() const;

  /// The parameters being trained, without those that a plugin has claimed.
  NamedTensors parameters() const;

  const Group& group() const;

  /// The device and the type for parameters that a plugin makes.
  at::TensorOptions tensor_options() const;

  /// A CPU generator of the plugin's own, so that its draws shift nobody
  /// else's. It follows from the seed, and checkpoints hold its state.
  at::Generator generator() const;

  /// What the module offers by name. A network is a function too, which gives
  /// its first output. An unknown name is an Error.
  std::vector<std::string> function_names() const;
  Function function(std::string_view name) const;
  Network network(std::string_view name) const;

  /// The gradient of value.sum() with respect to `input`, itself
  /// differentiable. It is zeros if the value does not depend on the input. Use
  /// this, not autograd directly: it sees through the removal of padding.
  at::Tensor gradient(const at::Tensor& value, const at::Tensor& input) const;

  /// Takes a network over: the module's optimizers and parameters() leave it
  /// out from now on, and all ranks get rank 0's weights.
  void claim(const Network& network) const;

  /// One step of a plugin's own optimizer: backward, the mean over ranks by
  /// `weight`, loss scaling, the step. It leaves no gradients. A rank without
  /// data passes an undefined loss.
  void minimize(Optimizer& optimizer, const at::Tensor& loss,
                double weight) const;

  /// The same, for any optimizer. One that evaluates the loss many times, such
  /// as L-BFGS, calls `recompute` to get it for the weights as they are then.
  void minimize(Optimizer& optimizer, const at::Tensor& loss, double weight,
                const std::function<at::Tensor()>& recompute) const;

  /// A context for terms on a plugin's own objective. In it, `network` is
  /// offered as `name`, and is what parameters() gives.
  Context nested(std::string_view name, const Network& network) const;
  bool is_nested() const;

  /// Makes another plugin, as a behaviour or as an interface of its own.
  template <typename Interface>
  std::shared_ptr<Interface> create(std::string_view name,
                                    const Options& options = {}) const {
    auto plugin = std::dynamic_pointer_cast<Interface>(
        create_plugin(Interface::kKind, name, options));
    if (!plugin) {
      throw Error("the plugin \"" + std::string(name) +
                  "\" does not have the interface that was asked for");
    }
    return plugin;
  }

  /// For hand-written loops, which do what a Module and a Trainer would.
  void offer(std::string_view name, Function function);
  void offer(std::string_view name, Network network);
  void set_step(int64_t global_step, int64_t epoch = 0);
  void set_base_loss(const at::Tensor& loss, double weight);

  detail::ContextData& data() const;

 private:
  std::shared_ptr<Plugin> create_plugin(PluginKind kind, std::string_view name,
                                        const Options& options) const;

  std::shared_ptr<detail::ContextData> data_;
};

}  // namespace levin
