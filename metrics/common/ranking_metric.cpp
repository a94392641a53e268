#include "ranking_metric.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <levin/operators.h>

#include "host_access.h"

namespace metrics {
namespace {

/// What stands in the rows for a label that does not count.
constexpr int64_t kLeftOut = -1;

/// Each class's log-odds against the rest. They rank samples in the same order
/// as the softmax, but remain distinct where the softmax would round to 1.
at::Tensor log_odds(const at::Tensor& logits) {
  const auto logprobs = logits.log_softmax(1);
  const auto top = logits.argmax(1, /*keepdim=*/true);
  const auto top_odds = logits.gather(1, top) -
                        logits.scatter(1, top, -INFINITY).logsumexp(1, true);
  return (logprobs - (-logprobs.exp()).log1p()).scatter(1, top, top_odds);
}

/// The rows of all parts, on the CPU, or undefined if there is no part. The
/// rows from a checkpoint are on the CPU, and the later ones may not be.
at::Tensor joined(std::span<const at::Tensor> parts) {
  std::vector<at::Tensor> on_host;
  for (const at::Tensor& rows : parts) {
    if (!rows.defined()) {
      continue;
    }
    if (!on_host.empty() && rows.size(1) != on_host.front().size(1)) {
      throw levin::Error(
          "the number of classes in the output differs between batches or "
          "ranks");
    }
    on_host.push_back(rows.cpu());
  }
  return on_host.empty() ? at::Tensor() : at::cat(on_host);
}

}  // namespace

levin::OptionTable RankingMetric::option_table() {
  return Classification::with(
      {Classification::kTask,
       {"average", "string", R"("macro")",
        "macro, weighted, none for a value for each class, or micro in a "
        "multi-label task."}});
}

RankingMetric::RankingMetric(const levin::Options& options)
    : task_(options),
      average_(
          options.choice("average", {"macro", "weighted", "none", "micro"})) {
  if (average_ == "micro" && !task_.is_multilabel()) {
    options["average"].fail(
        R"(found "micro", which needs "task" to be "multilabel". Expected )"
        R"("macro", "weighted" or "none")");
  }
}

void* RankingMetric::extension(std::string_view id) {
  return id == levin::MaskAwareMetric::kId ? task_.mask_aware()
                                           : OutputMetric::extension(id);
}

void RankingMetric::update(const levin::Batch& data, const levin::Step& step) {
  const auto samples = task_.samples(data, output_of(step));
  const auto scores = samples.scores.to(at::kDouble);
  const bool ranks_as_is = !samples.is_multiclass() || task_.takes_probs();
  const auto labels = samples.mask.defined()
                          ? samples.labels.masked_fill(~samples.mask, kLeftOut)
                          : samples.labels;
  const auto rows =
      at::cat({samples.is_multilabel() ? labels : labels.unsqueeze(1),
               ranks_as_is ? scores : log_odds(scores)},
              1);

  // A replay of these calls could not add to the list. Picking the rows reads
  // their number back, which tells a recorder that the step cannot be replayed.
  batches_.push_back(is_traced() ? kept_rows(rows) : rows);
}

void RankingMetric::reset() {
  task_.forget_bad_input();
  batches_.clear();
}

at::Tensor RankingMetric::local_state() const {
  task_.report_bad_input();
  const auto rows = joined(batches_);
  return rows.defined() ? kept_rows(rows) : rows;
}

at::Tensor RankingMetric::compute_from(
    std::span<const at::Tensor> states) const {
  const auto rows = joined(states);
  if (!rows.defined()) {
    return not_a_number();
  }

  const auto labels = rows.slice(1, 0, label_columns(rows));
  const auto scores = rows.slice(1, label_columns(rows));
  if ((scores.isnan() & labels.ne(kLeftOut)).any().item<bool>()) {
    return not_a_number();
  }
  if (scores.size(1) == 1 || average_ == "micro") {
    return area_of(scores, labels);
  }

  std::vector<at::Tensor> areas;
  std::vector<at::Tensor> support;
  for (int64_t column = 0; column < scores.size(1); ++column) {
    const auto own_labels = task_.is_multilabel()
                                ? labels.select(1, column)
                                : labels.select(1, 0).eq(column);
    areas.push_back(area_of(scores.select(1, column), own_labels));
    support.push_back(own_labels.eq(1).sum());
  }
  return averaged(at::stack(areas), at::stack(support));
}

void RankingMetric::save(levin::StateDict& state) const {
  if (!batches_.empty()) {
    state.set("rows", local_state());
  }
}

void RankingMetric::load(const levin::StateDict& state) {
  reset();
  if (state.contains("rows")) {
    batches_.push_back(state.tensor("rows"));
  }
}

at::Tensor RankingMetric::area_of(const at::Tensor& scores,
                                  const at::Tensor& labels) const {
  const auto sorted_scores = [&](int64_t label) {
    return std::get<0>(scores.masked_select(labels.eq(label)).sort());
  };
  return area(sorted_scores(1), sorted_scores(0));
}

at::Tensor RankingMetric::averaged(const at::Tensor& areas,
                                   const at::Tensor& support) const {
  if (average_ == "none") {
    return areas;
  }
  // An absent class has no curve, so it is left out and not counted as 0.
  const auto counts = support.masked_fill(areas.isnan(), 0);
  const auto weights =
      (average_ == "weighted" ? counts : counts.gt(0)).to(at::kDouble);
  return (areas.nan_to_num(0) * weights).sum() / weights.sum();
}

int64_t RankingMetric::label_columns(const at::Tensor& rows) const {
  return task_.is_multilabel() ? rows.size(1) / 2 : 1;
}

at::Tensor RankingMetric::kept_rows(const at::Tensor& rows) const {
  const auto counts = rows.slice(1, 0, label_columns(rows)).ne(kLeftOut).any(1);
  return rows.index_select(0, counts.nonzero().squeeze(1));
}

}  // namespace metrics
