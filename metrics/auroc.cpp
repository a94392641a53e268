#include <cmath>
#include <vector>

#include <ATen/ops/cat.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/stack.h>

#include "classification.h"

namespace {

using metrics::Classification;

/// The probability that a positive sample scores higher than a negative one,
/// with ties counting half. It is NaN if either kind is missing.
at::Tensor area_under_curve(const at::Tensor& scores,
                            const at::Tensor& is_positive) {
  const auto positives = scores.masked_select(is_positive);
  const auto negatives =
      std::get<0>(scores.masked_select(is_positive.logical_not()).sort());
  const auto below = at::searchsorted(negatives, positives);
  const auto not_above =
      at::searchsorted(negatives, positives, false, /*right=*/true);
  return (below + not_above).sum().to(at::kDouble) /
         (2 * positives.numel() * negatives.numel());
}

/// Each class's log-odds against the rest. They rank samples in the same order
/// as the softmax, but remain distinct where the softmax would round to 1.
at::Tensor log_odds(const at::Tensor& logits) {
  const auto logprobs = logits.log_softmax(1);
  const auto top = logits.argmax(1, /*keepdim=*/true);
  const auto top_odds = logits.gather(1, top) -
                        logits.scatter(1, top, -INFINITY).logsumexp(1, true);
  return (logprobs - (-logprobs.exp()).log1p()).scatter(1, top, top_odds);
}

/// The label of a sample that does not count.
constexpr int64_t kLeftOut = -1;

at::Tensor kept_rows(const at::Tensor& rows) {
  return rows.index_select(0,
                           rows.select(1, 0).ne(kLeftOut).nonzero().squeeze(1));
}

class Auroc final : public levin::Metric {
 public:
  static constexpr std::string_view name() { return "auroc"; }
  static constexpr std::string_view help() {
    return "The exact area under the ROC curve, each class against the rest. "
           "It keeps every score.";
  }

  static levin::OptionTable option_table() {
    return Classification::with(
        {{"average", "string", R"("macro")",
          "macro, weighted, or none for a value for each class."}});
  }

  explicit Auroc(const levin::Options& options)
      : task_(options),
        average_(options.choice("average", {"macro", "weighted", "none"})) {}

  void update(const levin::Batch& data, const levin::Step& step) override {
    if (!step.output.defined()) {
      throw levin::Error("the step has no output; set Step::output");
    }
    const auto samples = task_.samples(data, step.output);
    const auto scores = samples.scores.to(at::kDouble);
    const bool ranks_as_is = samples.is_binary() || task_.takes_probs();
    const auto labels = samples.mask.defined() ? samples.labels.masked_fill(
                                                     ~samples.mask, kLeftOut)
                                               : samples.labels;
    const auto rows = at::cat(
        {labels.unsqueeze(1), ranks_as_is ? scores : log_odds(scores)}, 1);

    // A replay of these calls could not add to the list. Picking the rows reads
    // their number back, which tells a recorder that the step cannot be
    // replayed.
    batches_.push_back(metrics::is_traced() ? kept_rows(rows) : rows);
  }

  at::Tensor compute(levin::Group& group) override {
    auto parts = group.all_gather(all_rows());
    std::erase_if(parts,
                  [](const at::Tensor& part) { return !part.defined(); });
    if (parts.empty()) {
      return at::scalar_tensor(NAN, at::kDouble);
    }

    const auto rows = at::cat(parts);
    const auto labels = rows.select(1, 0);
    const int64_t classes = rows.size(1) - 1;
    if (rows.isnan().any().item<bool>()) {
      return at::scalar_tensor(NAN, at::kDouble);
    }
    if (classes == 1) {
      return area_under_curve(rows.select(1, 1), labels == 1);
    }

    std::vector<at::Tensor> by_class;
    by_class.reserve(classes);
    for (int64_t label = 0; label < classes; ++label) {
      by_class.push_back(
          area_under_curve(rows.select(1, label + 1), labels == label));
    }
    auto areas = at::stack(by_class);
    if (average_ == "none") {
      return areas;
    }

    // An absent class has no curve, so it is left out and not counted as 0.
    const auto support = labels.to(at::kLong)
                             .bincount({}, classes)
                             .masked_fill(areas.isnan(), 0);
    const auto weights =
        (average_ == "weighted" ? support : support.gt(0)).to(at::kDouble);
    return (areas.nan_to_num(0) * weights).sum() / weights.sum();
  }

  void reset() override {
    task_.forget_bad_input();
    batches_.clear();
  }

  void save(levin::StateDict& state) const override {
    if (!batches_.empty()) {
      state.set("rows", all_rows());
    }
  }

  void load(const levin::StateDict& state) override {
    reset();
    if (state.contains("rows")) {
      batches_.push_back(state.tensor("rows"));
    }
  }

 private:
  at::Tensor all_rows() const {
    task_.report_bad_input();
    // The rows from a checkpoint are on the CPU, and the later ones may not be.
    std::vector<at::Tensor> parts;
    parts.reserve(batches_.size());
    for (const at::Tensor& rows : batches_) {
      parts.push_back(rows.cpu());
    }
    return parts.empty() ? at::Tensor() : kept_rows(at::cat(parts));
  }

  Classification task_;
  std::string average_;

  // A row for each sample: its label, then its scores. They stay on the
  // output's device until they are needed.
  std::vector<at::Tensor> batches_;
};

}  // namespace

LEVIN_PLUGIN(Auroc)
