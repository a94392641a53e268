// What is behind a Context.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include <levin/optim/finite_check.h>
#include <levin/optim/loss_scaler.h>
#include <levin/plugin/context.h>
#include <levin/plugin/factory.h>
#include <levin/support/random_streams.h>

namespace levin::detail {

/// The services that all contexts of one run share.
struct Host {
  std::shared_ptr<const Catalog> catalog;
  Group group;
  at::TensorOptions tensor_options;
  std::shared_ptr<FiniteCheck> finite = std::make_shared<FiniteCheck>();

  /// The run owns and saves these two. They are shared because a plugin may
  /// keep its Context after the run.
  std::shared_ptr<RandomStreams> random;
  std::shared_ptr<LossScaler> scaler;

  /// The position that Context::set_step last gave.
  int64_t step = 0;
  int64_t epoch = 0;

  /// The parameters that plugins train themselves.
  NamedTensors claimed{};
};

/// What the module offers to plugins by name.
struct Offers {
  std::map<std::string, Function, std::less<>> functions;
  std::map<std::string, Network, std::less<>> networks;
};

/// What the terms of one objective share.
struct Scope {
  bool is_nested = false;
  NamedTensors parameters;
  Offers offers;

  at::Tensor base_loss;
  double weight = 1;

  /// While terms are computed, this stands in for autograd in
  /// Context::gradient, because it knows how their padding was removed.
  std::function<at::Tensor(const at::Tensor& value, const at::Tensor& input)>
      gradient;
};

struct ContextData {
  std::shared_ptr<Host> host;
  std::shared_ptr<Scope> scope;

  /// The labels of the plugins that this context is inside, joined by slashes.
  std::string path;
};

/// The outermost context of a run, or of a hand-written loop.
Context root_context(Host host, const NamedTensors& parameters);

/// The context of the plugin `label`, which the holder of `parent` makes.
Context context_for(const Context& parent, std::string_view label);

}  // namespace levin::detail
