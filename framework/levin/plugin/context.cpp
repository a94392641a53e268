#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/tensors.h>
#include <levin/distributed/state_transfer.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/optim/updater.h>
#include <levin/plugin/context_data.h>
#include <levin/runtime/precision.h>
#include <levin/support/autograd.h>
#include <levin/support/text.h>

namespace levin {

/// An Updater, and what its gradient buckets were built for.
struct detail::PluginUpdater {
  std::weak_ptr<const Host> host;
  std::vector<bool> requires_grad;
  Updater updater;
};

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

/// The Updater of a plugin's own optimizer. It is only built again if another
/// run uses the optimizer, or if a parameter has been frozen or unfrozen.
std::shared_ptr<detail::PluginUpdater> updater_of(
    const Optimizer& optimizer, const std::shared_ptr<detail::Host>& host) {
  const NamedTensors& parameters = optimizer.parameters();
  std::vector<bool> requires_grad;
  for (const auto& parameter : parameters) {
    requires_grad.push_back(parameter->requires_grad());
  }

  auto& kept = optimizer.parts().plugin_updater;
  if (!kept || kept->host.lock() != host ||
      kept->requires_grad != requires_grad) {
    const detail::Updater updater(
        std::make_shared<detail::GradientSync>(host->group, parameters),
        {.group = host->group,
         .scaler = host->scaler,
         .finite = host->finite,
         .only_parameters = &parameters});
    kept = std::make_shared<detail::PluginUpdater>(detail::PluginUpdater{
        .host = host, .requires_grad = requires_grad, .updater = updater});
  }
  return kept;
}

void check_can_recompute(const Optimizer& optimizer, const detail::Host& host,
                         bool has_function) {
  if (!has_function) {
    throw Error(fmt::format(
        "{} evaluates the loss many times. Give minimize() a function that "
        "computes it again",
        optimizer.name()));
  }
  if (host.scaler->is_enabled()) {
    throw Error(fmt::format(
        "{} evaluates the loss many times, so it cannot be used with the "
        "precision \"16-mixed\"",
        optimizer.name()));
  }
}

}  // namespace

Context detail::root_context(Host host, const NamedTensors& parameters) {
  auto data = std::make_shared<ContextData>();
  data->host = std::make_shared<Host>(std::move(host));
  data->scope = std::make_shared<Scope>();
  data->scope->parameters = without_repeats(only_defined(parameters));
  return Context(data);
}

Context detail::context_for(const Context& parent, std::string_view label) {
  auto data = std::make_shared<ContextData>(parent.data());
  data->path += fmt::format("{}/", label);
  return Context(data);
}

Context::Context(std::shared_ptr<detail::ContextData> data)
    : data_(std::move(data)) {}

int64_t Context::global_step() const {
  detail::refuse_to_compile("asks for the global step");
  return data_->host->step;
}

int64_t Context::current_epoch() const {
  return detail::depending_on("the epoch",
                              [host = data_->host] { return host->epoch; });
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
  return data_->host->random->generator(data_->path);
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
  const detail::NoAutocastGuard no_autocast;
  const auto& through_padding = data_->scope->gradient;
  return through_padding
             ? through_padding(value, input)
             : detail::gradient_of(value, input, /*differentiable=*/true);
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
  minimize(optimizer, loss, weight, nullptr);
}

void Context::minimize(Optimizer& optimizer, const at::Tensor& loss,
                       double weight,
                       const std::function<at::Tensor()>& recompute) const {
  const bool needs_closure = optimizer.parts().algorithm->needs_closure();
  if (needs_closure) {
    check_can_recompute(optimizer, *data_->host, recompute || !loss.defined());
    detail::refuse_to_compile(detail::kUsesClosure);
  }

  detail::begin_plugins_own_step();
  const auto kept = updater_of(optimizer, data_->host);
  const auto check = [this](const at::Tensor& value) {
    data_->host->finite->check(
        value, "the loss of its own optimizer is {value}", data_->path);
  };
  detail::watch_gradients(optimizer.parameters());
  kept->updater.begin_window(optimizer);
  if (loss.defined()) {
    check(loss);
    kept->updater.accumulate(loss, weight, /*ends_window=*/true);
  }

  if (needs_closure) {
    // The first evaluation has been done. A rank without data only joins in.
    kept->updater.step(optimizer, [&, is_first = true]() mutable {
      if (std::exchange(is_first, false)) {
        return loss;
      }
      optimizer.zero_grad();
      at::Tensor again = loss.defined() ? recompute() : loss;
      if (again.defined()) {
        check(again);
        kept->updater.backward(again, weight);
      }
      return again;
    });
    optimizer.zero_grad();
    return;
  }
  detail::on_host({"a plugin's update", detail::Timing::kInPlace, kept.get()},
                  [kept, optimizer] {
                    Optimizer handle = optimizer;
                    kept->updater.step(handle);
                    handle.zero_grad();
                  });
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
  detail::refuse_to_compile("calls Context::set_step");
  data_->host->finite->set_step(global_step);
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
