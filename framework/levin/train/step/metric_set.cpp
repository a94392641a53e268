#include <algorithm>

#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/objective/real_rows.h>
#include <levin/support/text.h>
#include <levin/train/step/metric_set.h>

namespace levin::detail {
namespace {

bool runs_in(const Options& spec, const std::string& stage) {
  const Names all = {"train", "val", "test"};
  const auto stages = spec.get("stages", all);
  for (const auto& name : stages) {
    if (std::ranges::count(all, name) == 0) {
      spec["stages"].fail(no_such("stage", name, all));
    }
  }
  return std::ranges::count(stages, stage) > 0;
}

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

}  // namespace

MetricSet::MetricSet(const Options& specs, const Context& context,
                     std::string stage, std::string suffix)
    : group_(context.group()), suffix_(std::move(suffix)) {
  for (const auto& spec : specs.items()) {
    // It is made even for a stage it skips, so that mistakes show at the start.
    Member member{
        .instance = PluginInstance(PluginKind::kMetric, spec, context),
        .name = fmt::format("{}_{}", stage, label_of(spec)),
        .on_step = spec.get("on_step", false)};
    if (runs_in(spec, stage)) {
      members_.push_back(std::move(member));
    }
    spec.reject_unknown_keys();
  }
}

void MetricSet::update(const Batch& batch, const Step& step, double weight,
                       MeterSet& book) {
  if (members_.empty()) {
    return;
  }

  const c10::NoGradGuard no_grad;
  const RealRows real = weight > 0 ? real_rows(batch, step) : RealRows();
  const Step real_step{.loss = weight > 0 ? step.loss : at::Tensor(),
                       .output = real.output,
                       .weight = weight};

  for (const Member& member : members_) {
    member.instance.call([&] {
      auto& metric = member.instance.as<Metric>();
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
        book.add(member.name, LoggedValue::of(value),
                 {.on_step = true, .on_epoch = false, .is_builtin = true},
                 weight);
      }
    });
  }
}

Results MetricSet::take_epoch() {
  const c10::NoGradGuard no_grad;
  Results values;
  for (const Member& member : members_) {
    member.instance.call([&] {
      auto& metric = member.instance.as<Metric>();
      const auto value = metric.compute(group_);
      if (!value.defined()) {
        throw Error("compute() gave an undefined tensor");
      }
      add_cells(member.name,
                value.numel() == 1 ? value.reshape({}) : value.cpu(), suffix_,
                values);
      metric.reset();
    });
  }
  return values;
}

void MetricSet::save(StateDict& state) const {
  for (const Member& member : members_) {
    member.instance.save(state);
  }
}

void MetricSet::load(const StateDict& state) const {
  for (const Member& member : members_) {
    member.instance.load(state);
  }
}

}  // namespace levin::detail
