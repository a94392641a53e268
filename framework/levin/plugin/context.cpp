#include <cmath>

#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/distributed/state_transfer.h>
#include <levin/loader/plugin_instance.h>
#include <levin/operators.h>
#include <levin/plugin/context_data.h>
#include <levin/runtime/precision.h>
#include <levin/support/autograd.h>
#include <levin/support/random.h>
#include <levin/support/text.h>

namespace levin {
namespace {

template <typename Map>
const typename Map::mapped_type& find_offer(const Map& offers,
                                            std::string_view what,
                                            std::string_view name) {
  if (const auto found = offers.find(name); found != offers.end()) {
    return found->second;
  }
  detail::Names names;
  for (const auto& offer : offers) {
    names.push_back(offer.first);
  }
  throw Error(fmt::format(
      "the module offers {}. Call offer(\"{}\", ...) in its constructor",
      detail::no_such(what, name, names), name));
}

}  // namespace

Context detail::context_for(const Context& parent, std::string_view label) {
  auto data = std::make_shared<ContextData>(parent.data());
  data->path += fmt::format("{}/", label);
  return Context(data);
}

at::Tensor detail::gradient_in(const Scope& scope, const at::Tensor& value,
                               const at::Tensor& input, bool differentiable) {
  const NoAutocastGuard no_autocast;
  // The module's loss was computed from the padded tensor, not from its rows.
  for (const auto& selection : scope.selections) {
    if (selection.rows.is_same(input)) {
      return selection.applied_to(
          gradient_of(value, selection.whole, differentiable));
    }
  }
  return gradient_of(value, input, differentiable);
}

Context::Context(std::shared_ptr<detail::ContextData> data)
    : data_(std::move(data)) {}

int64_t Context::global_step() const {
  return data_->host->step;
}

int64_t Context::current_epoch() const {
  return data_->host->epoch;
}

const at::Tensor& Context::base_loss() const {
  return data_->scope->base_loss;
}

double Context::step_weight() const {
  return data_->scope->weight;
}

NamedTensors Context::parameters() const {
  const auto& scope = *data_->scope;
  return scope.is_nested
             ? scope.parameters
             : detail::without(scope.parameters, data_->host->claimed);
}

const Group& Context::group() const {
  return data_->host->group;
}

at::TensorOptions Context::tensor_options() const {
  return data_->host->tensor_options;
}

at::Generator Context::generator() const {
  auto& generator = data_->host->generators[data_->path];
  if (!generator.defined()) {
    generator = detail::make_generator(
        detail::derive_seed(data_->host->seed, data_->path, {group().rank()}));
  }
  return generator;
}

std::vector<std::string> Context::function_names() const {
  std::vector<std::string> names;
  for (const auto& offer : data_->scope->offers.functions) {
    names.push_back(offer.first);
  }
  return names;
}

Function Context::function(std::string_view name) const {
  return find_offer(data_->scope->offers.functions, "function", name);
}

Network Context::network(std::string_view name) const {
  return find_offer(data_->scope->offers.networks, "network", name);
}

at::Tensor Context::gradient(const at::Tensor& value,
                             const at::Tensor& input) const {
  return detail::gradient_in(*data_->scope, value, input,
                             /*differentiable=*/true);
}

void Context::claim(const Network& network) const {
  auto& claimed = data_->host->claimed;
  for (const auto& parameter : network.parameters) {
    claimed.insert(std::to_string(claimed.size()), parameter.value());
  }
  detail::broadcast_all(group(), network.parameters);
  detail::broadcast_all(group(), network.buffers);
}

void Context::minimize(Optimizer& optimizer, const at::Tensor& loss,
                       double weight) const {
  auto& host = *data_->host;
  const detail::NoAutocastGuard no_autocast;
  optimizer.zero_grad();

  if (loss.defined() && host.checks_finite &&
      !std::isfinite(detail::value_of(loss))) {
    throw Error(fmt::format("the loss of its own optimizer is {}",
                            detail::value_of(loss)));
  }
  std::vector<at::Tensor> trainable = optimizer.parameters().values();
  std::erase_if(trainable,
                [](const auto& tensor) { return !tensor.requires_grad(); });
  if (loss.defined() && !trainable.empty()) {
    const double scale = host.scaler.scale();
    (scale == 1 ? loss : loss * scale).backward({}, false, false, trainable);
  }

  const double own_weight = loss.defined() ? weight : 0;
  detail::GradientSync(host.group, optimizer.parameters())
      .finish({.factor = own_weight, .weight = own_weight});
  if (host.scaler.unscale(optimizer.parameters())) {
    optimizer.step();
  }
  optimizer.zero_grad();
}

Context Context::nested(std::string_view name, const Network& network) const {
  auto data = std::make_shared<detail::ContextData>(*data_);
  data->scope = std::make_shared<detail::Scope>();
  data->scope->is_nested = true;
  data->scope->parameters = network.parameters;
  data->scope->offers = data_->scope->offers;

  Context context(data);
  context.offer(name, network);
  return context;
}

bool Context::is_nested() const {
  return data_->scope->is_nested;
}

void Context::offer(std::string_view name, Function function) {
  data_->scope->offers.functions[std::string(name)] = std::move(function);
}

void Context::offer(std::string_view name, Network network) {
  offer(name, [forward = network.forward](const at::Tensor& input) {
    return forward(input, {}).outputs.at(0);
  });
  data_->scope->offers.networks[std::string(name)] = std::move(network);
}

void Context::set_step(int64_t global_step, int64_t epoch) {
  data_->host->step = global_step;
  data_->host->epoch = epoch;
}

void Context::set_base_loss(const at::Tensor& loss, double weight) {
  data_->scope->base_loss = loss;
  data_->scope->weight = weight;
}

detail::ContextData& Context::data() const {
  return *data_;
}

std::shared_ptr<Plugin> Context::create_plugin(PluginKind kind,
                                               std::string_view name,
                                               const Options& options) const {
  const auto factory = data_->host->catalog->find(kind, name);
  return detail::construct(factory, options, detail::context_for(*this, name));
}

}  // namespace levin
