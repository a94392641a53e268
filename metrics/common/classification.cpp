#include "classification.h"

#include <cmath>
#include <span>

#include <levin/operators.h>

#include "host_access.h"

namespace metrics {
namespace {

constexpr const char* kExpectedProbs =
    R"(, expected 0 to 1, since "input" is "probs". Log-probabilities )"
    R"(count as "logits")";

Task read_task(const levin::Options& options) {
  const auto name =
      options.choice("task", {"multiclass", "binary", "multilabel"});
  if (name == "multiclass") {
    return Task::kMulticlass;
  }
  return name == "binary" ? Task::kBinary : Task::kMultilabel;
}

/// Marks the scores that count and cannot be probabilities.
at::Tensor is_no_probability(const Samples& samples) {
  constexpr double kRounding = 0.01;  // a bfloat16 sum may be this far off
  auto is_wrong =
      samples.scores.lt(-kRounding) | samples.scores.gt(1 + kRounding);
  if (samples.mask.defined()) {
    is_wrong &=
        samples.is_multilabel() ? samples.mask : samples.mask.unsqueeze(1);
  }
  return is_wrong;
}

void check_probs(const Samples& samples) {
  const auto wrong = samples.scores.masked_select(is_no_probability(samples));
  if (wrong.numel() > 0) {
    throw levin::Error(
        c10::str("the output holds ", wrong[0].item<double>(), kExpectedProbs));
  }
}

Samples without_label(const Samples& samples, int64_t label) {
  const auto is_wanted = samples.labels.ne(label);
  if (samples.is_multilabel()) {
    return {.scores = samples.scores,
            .labels = samples.labels * is_wanted,
            .mask = is_wanted};
  }
  const auto rows = is_wanted.nonzero().squeeze(1);
  return {.scores = samples.scores.index_select(0, rows),
          .labels = samples.labels.index_select(0, rows)};
}

}  // namespace

Classification::Classification(const levin::Options& options,
                               std::optional<Task> task)
    : field_(options.get("target_field", "y")),
      takes_probs_(options.choice("input", {"logits", "probs"}) == "probs"),
      ignored_(options.find<int64_t>("ignore_index")),
      layout_(task ? *task : read_task(options),
              options.get<int64_t>("class_dim", -1), field_) {}

Samples Classification::samples(const levin::Batch& data,
                                const at::Tensor& output) {
  const Samples given = layout_.arrange(output, data[field_]);
  has_bad_label_.place_beside(output);
  has_bad_probability_.place_beside(output);
  return is_readable(output) ? checked_now(given) : checked_later(given);
}

void Classification::report_bad_input() const {
  const bool has_bad_label = has_bad_label_.is_raised();
  const bool has_bad_probability =
      takes_probs_ && has_bad_probability_.is_raised();
  if (!has_bad_label && !has_bad_probability) {
    return;
  }

  forget_bad_input();
  if (has_bad_label) {
    throw levin::Error(c10::str(
        "the field \"", field_, "\" held a label that is neither ",
        is_multilabel() ? "0, 1" : "the number of one of the output's classes",
        " nor ignore_index"));
  }
  throw levin::Error(
      c10::str("the output held a value out of range", kExpectedProbs));
}

void Classification::forget_bad_input() const {
  has_bad_label_.lower();
  has_bad_probability_.lower();
}

at::Tensor Classification::predictions(const Samples& samples,
                                       double threshold) const {
  if (samples.is_multiclass()) {
    return samples.scores.argmax(1);
  }
  // Convert the threshold to a logit, since a sigmoid of the scores could
  // saturate.
  const double limit =
      takes_probs_ ? threshold : std::log(threshold / (1 - threshold));
  return samples.scores.view_as(samples.labels).gt(limit).to(at::kLong);
}

double Classification::read_threshold(const levin::Options& options) {
  return options.get("threshold", 0.5, levin::Range::between(0, 1));
}

levin::OptionTable Classification::with(const levin::OptionTable& own) {
  levin::OptionTable table = {
      {"target_field", "string", R"("y")", "The batch field with the labels."},
      {"input", "string", R"("logits")",
       "logits (log-probabilities are logits too) or probs. It is never "
       "guessed."},
      {"ignore_index", "integer", "", "Labels with this value do not count."},
      {"class_dim", "integer", "-1",
       "The output's dimension that holds the classes: 1 for [B, C, H, W]. It "
       "is never guessed."}};
  table.insert(table.end(), own.begin(), own.end());
  return table;
}

/// Leaves the ignored labels out, and throws at a bad value.
Samples Classification::checked_now(const Samples& given) const {
  Samples samples{.scores = given.scores, .labels = given.labels.to(at::kLong)};
  if (given.labels.is_floating_point() &&
      !samples.labels.eq(given.labels).all().item<bool>()) {
    throw levin::Error("the field \"" + field_ +
                       "\" holds fractions, expected class numbers");
  }
  if (ignored_) {
    samples = without_label(samples, *ignored_);
  }
  check_labels(samples);
  if (takes_probs_) {
    check_probs(samples);
  }
  return samples;
}

/// Masks the ignored labels and the bad ones, and notes a bad value for
/// report_bad_input(). A bad label must not reach a kernel that indexes by it:
/// on a GPU, that would end the process.
Samples Classification::checked_later(const Samples& given) const {
  const auto whole = given.labels.to(at::kLong);
  const auto exact = given.labels.is_floating_point() ? given.labels : whole;

  Samples samples{.scores = given.scores,
                  .labels = whole.clamp(0, given.classes() - 1)};
  samples.mask = samples.labels.eq(exact);
  auto is_bad = samples.mask.logical_not();
  if (ignored_) {
    const auto is_wanted = exact.ne(*ignored_);
    samples.mask &= is_wanted;
    is_bad &= is_wanted;
  }

  has_bad_label_.raise_if_any(is_bad);
  if (takes_probs_) {
    has_bad_probability_.raise_if_any(is_no_probability(samples));
  }
  return samples;
}

void Classification::check_labels(const Samples& samples) const {
  const auto labels = samples.labels.contiguous();
  const int64_t classes = samples.classes();
  for (const int64_t label :
       std::span(labels.data_ptr<int64_t>(), labels.numel())) {
    if (label < 0 || label >= classes) {
      throw levin::Error(c10::str("the field \"", field_, "\" holds the label ",
                                  label, ", expected 0 to ", classes - 1,
                                  ", or ignore_index"));
    }
  }
}

}  // namespace metrics
