#include <algorithm>

#include <fmt/format.h>

#include <levin/core/pattern.h>
#include <levin/core/tensors.h>
#include <levin/optim/optimizer_list.h>
#include <levin/optim/parameter_group.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

OptimizerEntry read_optimizer_entry(const Options& entry,
                                    const PluginFinder& plugins) {
  // They come first, since the optimizer rejects the keys that are left.
  const bool has_patterns = entry.contains("parameters");
  const bool has_scheduler = entry.contains("lr_scheduler");

  OptimizerEntry parsed{.optimizer = OptimizerConfig(entry, plugins)};
  if (has_patterns) {
    parsed.patterns = entry["parameters"];
  }
  if (has_scheduler) {
    parsed.lr_scheduler.emplace(entry["lr_scheduler"], plugins);
  }
  return parsed;
}

void refuse_scheduler(const std::optional<SchedulerConfig>& scheduler) {
  if (scheduler) {
    scheduler->place.fail(
        "cannot be used in a list that is joined into one optimizer");
  }
}

}  // namespace

std::vector<OptimizerEntry> read_optimizer_list(const Options& list,
                                                const PluginFinder& plugins) {
  if (list.items().empty()) {
    list.fail("expected at least one optimizer, found an empty list");
  }
  std::vector<OptimizerEntry> entries;
  bool is_rest_taken = false;
  for (const Options& entry : list.items()) {
    entries.push_back(read_optimizer_entry(entry, plugins));
    if (!entries.back().patterns && std::exchange(is_rest_taken, true)) {
      entry.fail(
          R"(needs "parameters", since an earlier entry takes the rest)");
    }
  }
  return entries;
}

std::vector<NamedTensors> share_out(const NamedTensors& parameters,
                                    std::span<const OptimizerEntry> entries,
                                    const Options& list) {
  std::vector<NamedTensors> shares(entries.size());
  NamedTensors rest = parameters;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (const auto& patterns = entries[i].patterns) {
      const auto others = without(rest, select_by_name(parameters, *patterns));
      shares[i] = without(rest, others);
      if (shares[i].is_empty()) {
        patterns->fail("earlier optimizers have taken all that this matches");
      }
      rest = others;
    }
  }
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].patterns) {
      continue;
    }
    if (rest.is_empty() && entries.size() > 1) {
      list.items()[i].fail("the other optimizers have taken all parameters");
    }
    shares[i] = rest;
  }
  return shares;
}

void check_all_taken(const NamedTensors& parameters, const NamedTensors& taken,
                     const Options& list) {
  Names untrained;
  for (const auto& parameter : without(only_defined(parameters), taken)) {
    if (parameter->requires_grad()) {
      untrained.push_back(parameter.key());
    }
  }
  if (!untrained.empty()) {
    list.fail(
        fmt::format("no entry takes {}. Add one without \"parameters\" for the "
                    "rest, or freeze them",
                    quoted_list(untrained)));
  }
}

std::unique_ptr<Algorithm> join_optimizers(const Options& list,
                                           const NamedTensors& parameters,
                                           const PluginFinder& plugins) {
  const auto entries = read_optimizer_list(list, plugins);
  const auto shares = share_out(parameters, entries, list);

  std::vector<ParameterGroup> groups;
  for (size_t i = 0; i < entries.size(); ++i) {
    const OptimizerConfig& config = entries[i].optimizer;
    refuse_scheduler(entries[i].lr_scheduler);
    for (const auto& group : config.groups) {
      refuse_scheduler(group.lr_scheduler);
    }
    std::ranges::move(make_groups(config, shares[i]),
                      std::back_inserter(groups));
    if (groups.back().rule().needs_closure() && entries.size() > 1) {
      list.fail(fmt::format(
          "cannot be used with {}, which evaluates a batch many times",
          config.maker.name));
    }
  }

  auto algorithm = make_algorithm(std::move(groups));
  check_all_taken(parameters, algorithm->parameters(), list);
  return algorithm;
}

}  // namespace levin::detail
