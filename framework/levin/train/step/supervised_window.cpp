#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/full.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/distributed/shared_batch.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/objective/report_data.h>
#include <levin/optim/resized_rows.h>
#include <levin/runtime/precision.h>
#include <levin/support/autograd.h>
#include <levin/support/gradient_values.h>
#include <levin/train/step/supervised_window.h>

namespace levin::detail {
namespace {

constexpr const char* kTotals = "supervised/totals";

std::string name_of_part(size_t part, const std::string& parameter) {
  return fmt::format("supervised/{}/{}", part, parameter);
}

/// What LossSum::mean divides by.
at::Tensor divisors(const at::Tensor& counts) {
  return counts.masked_fill(counts.eq(0), 1);
}

/// For each loss, the total of Step::weight over the total of its count.
at::Tensor ratios_in(const at::Tensor& totals) {
  const at::Tensor positive = divisors(totals);
  return positive[0].div(positive.slice(0, 1));
}

/// A _foreach_ call is one kernel only if its factor has the tensors' type.
at::Tensor as_factor_for(const at::Tensor& tensor, const at::Tensor& factor) {
  return factor.to(tensor.device(), tensor.scalar_type() == at::kDouble
                                        ? at::kDouble
                                        : at::kFloat);
}

/// sums[i] += factor * addends[i], where either may be undefined.
void add_scaled(std::vector<at::Tensor>& sums,
                const std::vector<at::Tensor>& addends,
                const at::Tensor& factor, const NamedTensors& parameters) {
  const c10::NoGradGuard no_grad;
  std::vector<at::Tensor> targets;
  std::vector<at::Tensor> sources;
  for (size_t i = 0; i < addends.size(); ++i) {
    if (addends[i].defined()) {
      sums[i] = sums[i].defined() ? sums[i].to_dense()
                                  : at::zeros_like(parameters[i].value());
      targets.push_back(sums[i]);
      sources.push_back(addends[i].to_dense());
    }
  }
  if (!targets.empty()) {
    at::_foreach_add_(
        targets,
        at::_foreach_mul(sources, as_factor_for(sources.front(), factor)));
  }
}

}  // namespace

SupervisedWindow::SupervisedWindow(size_t losses,
                                   const NamedTensors& parameters,
                                   const Updater& updater, at::Device device)
    : parameters_(parameters),
      updater_(updater),
      totals_(at::zeros({static_cast<int64_t>(losses) + 1},
                        at::device(device).dtype(at::kDouble))),
      scales_(at::ones({static_cast<int64_t>(losses)}, totals_.options())),
      correction_(at::ones({}, totals_.options())),
      parts_(losses, std::vector<at::Tensor>(parameters.size())) {}

at::Tensor SupervisedWindow::add(const Report& report, double weight,
                                 WindowPosition position) {
  std::vector<at::Tensor> counts;
  for (size_t k = 0; k < parts_.size() && weight > 0; ++k) {
    counts.push_back(report.terms()[k].data().count.to(totals_.options()));
  }
  on_host(
      {"counting for the supervised losses", Timing::kInPlace},
      [this, position](const at::Tensor& stacked, double given) {
        count(stacked, given, position);
      },
      counts.empty() ? at::Tensor() : at::stack(counts), weight);

  if (weight == 0) {
    for (size_t k = 1; k < parts_.size() && !position.is_last; ++k) {
      if (const at::Tensor nothing = loss_for_other_ranks();
          nothing.defined()) {
        keep_apart(k, nothing, at::ones({}, totals_.options()));
      }
    }
    return {};
  }
  if (position.is_last) {
    return total_of(report);
  }

  if (const at::Tensor& rest = report.data().unsupervised_total;
      rest.defined()) {
    keep_apart(0, rest, at::full({}, weight, totals_.options()));
  }
  for (size_t k = 1; k < parts_.size(); ++k) {
    keep_apart(k, report.terms()[k].data().weighted, divisors(counts[k]));
  }

  const at::Tensor& first = report.terms().front().data().weighted;
  const at::Tensor scaled = first.mul(scales_[0].to(first.options()));
  // The Updater runs backward even if only the other parts reach a parameter.
  return scaled.requires_grad() ? scaled : scaled.detach().requires_grad_();
}

at::Tensor SupervisedWindow::total_of(const Report& report) const {
  at::Tensor total = report.data().unsupervised_total;
  for (int64_t k = 0; k < scales_.numel(); ++k) {
    const at::Tensor& loss = report.terms()[k].data().weighted;
    const at::Tensor scaled = loss.mul(scales_[k].to(loss.options()));
    total = total.defined() ? total.add(scaled) : scaled;
  }
  return total;
}

void SupervisedWindow::flush() {
  count({}, 0, {.is_first = false, .is_last = true});
}

void SupervisedWindow::count(const at::Tensor& counts, double weight,
                             WindowPosition position) {
  const c10::NoGradGuard no_grad;
  const at::Tensor before =
      position.is_first ? at::Tensor() : ratios_in(totals_);
  if (counts.defined()) {
    totals_[0].add_(weight);
    totals_.slice(0, 1).add_(counts);
  }
  if (position.is_last) {
    updater_.options().group.all_reduce(totals_);
  }

  const at::Tensor ratios = ratios_in(totals_);
  if (counts.defined()) {
    scales_.copy_(divisors(counts).mul(ratios).div(weight));
  }
  if (SharedBatch::current() != nullptr) {
    correction_.copy_(ratios[0].pow(position.is_last ? 0 : -1));
  }
  if (!position.is_first) {
    const at::Tensor change = ratios[0].div(before[0]);
    for (const auto& group : gradient_groups(parameters_)) {
      at::_foreach_mul_(group, as_factor_for(group.front(), change));
    }
  }
  if (position.is_last) {
    join_parts(ratios);
    clear();
  }
}

// The factor comes after the backward pass, where it could overflow float16.
void SupervisedWindow::keep_apart(size_t part, const at::Tensor& value,
                                  const at::Tensor& factor) {
  const NoAutocastGuard no_autocast;
  const GradientWeight in_sum(1, factor);
  const auto keep = [this, part](const std::vector<at::Tensor>& gradients,
                                 const at::Tensor& given) {
    add_scaled(parts_[part], gradients, given, parameters_);
  };
  on_host({"keeping gradients apart", Timing::kAfter, &parts_[part]}, keep,
          gradients_of(updater_.options().scaler->scaled(value),
                       parameters_.values()),
          factor);
}

void SupervisedWindow::join_parts(const at::Tensor& ratios) {
  const double factor = updater_.window_factor();
  if (factor == 0) {
    return;  // no batch has come before on this rank
  }

  std::vector<at::Tensor> gradients;
  for (const auto& parameter : parameters_) {
    gradients.push_back(parameter->grad());
  }
  add_scaled(gradients, parts_[0], at::full({}, 1 / factor, totals_.options()),
             parameters_);
  for (size_t k = 1; k < parts_.size(); ++k) {
    add_scaled(gradients, parts_[k],
               ratios[static_cast<int64_t>(k)].div(factor), parameters_);
  }
  for (size_t i = 0; i < gradients.size(); ++i) {
    parameters_[i]->mutable_grad() = gradients[i];
  }
}

void SupervisedWindow::clear() {
  totals_.zero_();
  for (auto& part : parts_) {
    std::ranges::fill(part, at::Tensor());
  }
}

void SupervisedWindow::resize(const at::Tensor& parameter,
                              const at::Tensor& from) {
  for (auto& part : parts_) {
    for (size_t i = 0; i < part.size(); ++i) {
      if (part[i].defined() && parameters_[i]->is_same(parameter)) {
        part[i] = resized_rows(part[i], from, at::zeros_like(parameter));
      }
    }
  }
}

void SupervisedWindow::save(StateDict& state) const {
  state.set(kTotals, totals_);
  for (size_t k = 0; k < parts_.size(); ++k) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parts_[k][i].defined()) {
        state.set(name_of_part(k, parameters_[i].key()), parts_[k][i]);
      }
    }
  }
}

std::vector<StateDict> SupervisedWindow::load(
    std::span<const StateDict> windows) {
  const c10::NoGradGuard no_grad;
  clear();
  const at::Tensor one = at::ones({}, totals_.options());
  for (const StateDict& window : windows) {
    if (!window.contains(kTotals)) {
      continue;
    }
    totals_.add_(window.tensor(kTotals).to(totals_.device()));
    for (size_t k = 0; k < parts_.size(); ++k) {
      std::vector<at::Tensor> saved;
      for (const auto& parameter : parameters_) {
        const std::string name = name_of_part(k, parameter.key());
        saved.push_back(window.contains(name)
                            ? window.tensor(name).to(parameter->options())
                            : at::Tensor());
      }
      add_scaled(parts_[k], saved, one, parameters_);
    }
  }

  // Each window's gradients are scaled for its own counts, and not for the sum.
  std::vector<StateDict> rescaled(windows.begin(), windows.end());
  for (StateDict& window : rescaled) {
    if (rescaled.size() == 1 || !window.contains(kTotals)) {
      continue;
    }
    const at::Tensor change = ratios_in(totals_.cpu())[0].div(
        ratios_in(window.tensor(kTotals).cpu())[0]);
    for (const std::string& name : window.names()) {
      if (name.starts_with("gradients/")) {
        window.set(name, window.tensor(name).mul(change));
      }
    }
  }
  return rescaled;
}

}  // namespace levin::detail
