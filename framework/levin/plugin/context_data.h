// What is behind a Context.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <levin/objective/real_rows.h>
#include <levin/optim/loss_scaler.h>
#include <levin/plugin/context.h>
#include <levin/plugin/factory.h>

namespace levin::detail {

/// What all contexts of one run share.
struct Host {
  std::shared_ptr<const Catalog> catalog;
  Group group;
  uint64_t seed = 0;
  at::TensorOptions tensor_options;
  bool checks_finite = true;
  LossScaler scaler;

  int64_t step = 0;
  int64_t epoch = 0;

  NamedTensors claimed;

  /// By plugin label. Each is made on first use.
  std::map<std::string, at::Generator> generators;
};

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
  std::vector<Selection> selections;
};

struct ContextData {
  std::shared_ptr<Host> host;
  std::shared_ptr<Scope> scope;

  /// The labels of the plugins that this context is inside, joined by slashes.
  std::string path;
};

/// The context of the plugin `label`, made by the holder of `parent`.
Context context_for(const Context& parent, std::string_view label);

/// Like Context::gradient, but it can also leave the result out of the graph.
at::Tensor gradient_in(const Scope& scope, const at::Tensor& value,
                       const at::Tensor& input, bool differentiable);

}  // namespace levin::detail
