#include <algorithm>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/distributed/state_transfer.h>
#include <levin/objective/real_rows.h>
#include <levin/plugin/extensions.h>
#include <levin/train/step/metric_set.h>

namespace levin::detail {
namespace {

constexpr int64_t kMostNamedCells = int64_t{128} * 128;

/// A matrix is logged cell by cell, as name/row/column.
void add_cells(const std::string& name, const at::Tensor& value,
               const std::string& suffix, Results& into) {
  if (value.dim() == 0) {
    into.set(name + suffix, value_of(value));
    return;
  }
  for (int64_t i = 0; i < value.size(0); ++i) {
    add_cells(fmt::format("{}/{}", name, i), value[i], suffix, into);
  }
}

template <typename Interface>
Interface* metric_extension(const PluginInstance& instance) {
  return instance.call(
      [&] { return extension_of<Interface>(*instance.plugin()); });
}

/// One member's state on each rank, or an undefined tensor where it has none.
std::vector<at::Tensor> states_of_member(size_t place,
                                         const std::vector<StateDict>& ranks) {
  const std::string name = std::to_string(place);
  std::vector<at::Tensor> states;
  states.reserve(ranks.size());
  for (const StateDict& rank : ranks) {
    states.push_back(rank.contains(name) ? rank.tensor(name) : at::Tensor());
  }
  return states;
}

}  // namespace

MetricSet::MetricSet(const std::vector<MetricConfig>& metrics,
                     const Context& context, std::string stage,
                     std::string suffix)
    : group_(context.group()), suffix_(std::move(suffix)) {
  for (const MetricConfig& metric : metrics) {
    // It is made even for a stage it skips, so that mistakes show at the start.
    Member member{.instance = PluginInstance(metric.plugin, context),
                  .name = fmt::format("{}_{}", stage, metric.plugin.label),
                  .on_step = metric.on_step};
    if (std::ranges::count(metric.stages, stage) > 0) {
      member.mergeable = metric_extension<MergeableMetric>(member.instance);
      member.mask_aware = metric_extension<MaskAwareMetric>(member.instance);
      members_.push_back(std::move(member));
    }
  }
}

Scalars MetricSet::update(const Batch& batch, const Step& step, double weight) {
  Scalars values;
  if (members_.empty()) {
    return values;
  }

  const c10::NoGradGuard no_grad;
  const RealRows real = weight > 0 ? real_rows(batch, step) : RealRows();
  const Step real_step{.loss = weight > 0 ? step.loss : at::Tensor(),
                       .output = real.output,
                       .weight = weight};

  const int64_t masked_dimensions = step.mask.defined() ? step.mask.dim() : 0;
  for (const Member& member : members_) {
    member.instance.call([&] {
      auto& metric = member.instance.as<Metric>();
      if (member.mask_aware != nullptr) {
        member.mask_aware->set_masked_dimensions(masked_dimensions);
      }
      if (!member.on_step) {
        if (weight > 0) {
          metric.update(real.data, real_step);
        }
        return;
      }

      const auto value = metric.forward(real.data, real_step, group_);
      if (weight > 0 && (!value.defined() || value.numel() != 1)) {
        throw Error(fmt::format(
            "\"on_step\" needs a scalar from forward(), which gave {}",
            describe(value)));
      }
      if (weight > 0) {
        values.emplace_back(member.name, value);
      }
    });
  }
  return values;
}

std::vector<StateDict> MetricSet::gather_states() const {
  if (std::ranges::none_of(members_, &Member::mergeable)) {
    return {};
  }

  StateDict own;
  for (size_t place = 0; place < members_.size(); ++place) {
    const Member& member = members_[place];
    if (member.mergeable == nullptr) {
      continue;
    }
    member.instance.call([&] {
      if (const auto state = member.mergeable->local_state(); state.defined()) {
        own.set(std::to_string(place), state.detach().cpu());
      }
    });
  }
  return gather_state(group_, own);
}

MetricSet::Epoch MetricSet::take_epoch() {
  const c10::NoGradGuard no_grad;
  const std::vector<StateDict> ranks = gather_states();

  Epoch epoch;
  for (size_t place = 0; place < members_.size(); ++place) {
    const Member& member = members_[place];
    member.instance.call([&] {
      auto& metric = member.instance.as<Metric>();
      const auto value =
          member.mergeable != nullptr
              ? member.mergeable->compute_from(states_of_member(place, ranks))
              : metric.compute(group_);
      if (!value.defined()) {
        throw Error(fmt::format(
            "{}() gave an undefined tensor",
            member.mergeable != nullptr ? "compute_from" : "compute"));
      }
      if (value.numel() > kMostNamedCells) {
        epoch.tables.insert(member.name + suffix_, value.clone());
      } else {
        add_cells(member.name,
                  value.numel() == 1 ? value.reshape({}) : value.cpu(), suffix_,
                  epoch.values);
      }
      metric.reset();
    });
  }
  return epoch;
}

void MetricSet::save(StateDict& state) const {
  for (const Member& member : members_) {
    member.instance.save(state);
  }
}

void MetricSet::load(const StateDict& state) const {
  for (const Member& member : members_) {
    // A metric that had seen no batch may have saved nothing.
    member.instance.call([&] { member.instance.as<Metric>().reset(); });
    member.instance.load(state);
  }
}

}  // namespace levin::detail
