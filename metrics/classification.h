// How the classification metrics read an output and its labels.
#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <c10/util/accumulate.h>

#include <levin/operators.h>
#include <levin/plugin.h>

#include "host_access.h"
#include "sticky_flag.h"

namespace metrics {

/// A batch's scores as [N, C], and its labels as int64 [N], all of them valid.
/// With one column the task is binary, and the score is that of class 1.
struct Samples {
  at::Tensor scores;
  at::Tensor labels;

  /// The samples that count, or undefined if all do. Leaving the others out
  /// would mean waiting for the device, to learn how many there are.
  at::Tensor mask{};

  bool is_binary() const { return scores.size(1) == 1; }
  int64_t classes() const { return is_binary() ? 2 : scores.size(1); }

  /// How many samples fall in each of `size` bins. Unlike bincount, this does
  /// not wait for the device.
  at::Tensor count_by(const at::Tensor& bins, int64_t size) const {
    const auto ones =
        mask.defined() ? mask.to(at::kLong) : bins.new_ones(bins.sizes());
    return bins.new_zeros({size}).scatter_add_(0, bins, ones);
  }
};

class Classification {
 public:
  explicit Classification(const levin::Options& options)
      : field_(options.get("target_field", "y")),
        takes_probs_(options.choice("input", {"logits", "probs"}) == "probs"),
        ignored_(options.find<int64_t>("ignore_index")) {}

  bool takes_probs() const { return takes_probs_; }
  std::optional<int64_t> ignored() const { return ignored_; }

  Samples samples(const levin::Batch& data, const at::Tensor& output) {
    const at::Tensor& target = data[field_];
    const bool is_binary = !has_classes_last(output, target);
    if (is_binary && !line_up(output.sizes(), target.sizes())) {
      throw levin::Error(
          c10::str("the output has the shape ", output.sizes(),
                   " and the field \"", field_, "\" ", target.sizes(),
                   ". Expected one label for each row, with the classes last"));
    }

    if (is_binary && output.dim() > 1 && output.size(-1) > 1) {
      throw levin::Error(c10::str(
          "the output and the field \"", field_, "\" both have the shape ",
          output.sizes(),
          ". Expected class numbers, not one-hot labels. If each score is a "
          "binary task of its own, give the output a last dimension of 1"));
    }

    has_bad_label_.place_beside(output);
    has_bad_probability_.place_beside(output);
    const Samples all{.scores = output.reshape(
                          {target.numel(), is_binary ? 1 : output.size(-1)}),
                      .labels = target.reshape({-1}).to(at::kLong)};
    return is_readable(output) ? checked_now(all, target)
                               : checked_later(all, target);
  }

  /// Throws, once, if samples() has met a value that it could not read.
  void report_bad_input() const {
    const bool has_bad_label = has_bad_label_.is_raised();
    const bool has_bad_probability =
        takes_probs_ && has_bad_probability_.is_raised();
    if (has_bad_label || has_bad_probability) {
      forget_bad_input();
      throw levin::Error(
          has_bad_label ? "the field \"" + field_ +
                              "\" held a label that is neither the number of "
                              "one of the output's classes nor ignore_index"
                        : c10::str("the output held a value out of range",
                                   kExpectedProbs));
    }
  }

  void forget_bad_input() const {
    has_bad_label_.lower();
    has_bad_probability_.lower();
  }

  /// The class that each row picks. `threshold` is a probability.
  at::Tensor predictions(const Samples& samples, double threshold) const {
    if (!samples.is_binary()) {
      return samples.scores.argmax(1);
    }
    // Convert the threshold to a logit, since a sigmoid of the scores could
    // saturate.
    const double limit =
        takes_probs_ ? threshold : std::log(threshold / (1 - threshold));
    return samples.scores.squeeze(1).gt(limit).to(at::kLong);
  }

  static double read_threshold(const levin::Options& options) {
    return options.get("threshold", 0.5, levin::Range::between(0, 1));
  }

  static constexpr levin::OptionInfo kThreshold = {
      "threshold", "number", "0.5",
      "With one score a sample, the probability above which it is class 1."};

  /// Returns an option table with the shared options, followed by `own`.
  static levin::OptionTable with(const levin::OptionTable& own) {
    levin::OptionTable table = {{"target_field", "string", R"("y")",
                                 "The batch field with the class numbers."},
                                {"input", "string", R"("logits")",
                                 "logits (log-probabilities are logits too) or "
                                 "probs. It is never guessed."},
                                {"ignore_index", "integer", "",
                                 "Samples with this label do not count."}};
    table.insert(table.end(), own.begin(), own.end());
    return table;
  }

 private:
  static constexpr const char* kExpectedProbs =
      R"(, expected 0 to 1, since "input" is "probs". Log-probabilities )"
      R"(count as "logits")";

  /// Whether tensors of these shapes correspond element by element when
  /// flattened. Comparing only their element counts would match [B, T] with
  /// [T, B].
  static bool line_up(c10::IntArrayRef first, c10::IntArrayRef second) {
    auto a = first.vec();
    auto b = second.vec();
    std::erase(a, 1);
    std::erase(b, 1);
    const bool is_one_flat = a.size() < 2 || b.size() < 2;
    return is_one_flat ? c10::multiply_integers(a) == c10::multiply_integers(b)
                       : a == b;
  }

  static bool has_classes_last(const at::Tensor& output,
                               const at::Tensor& target) {
    return output.dim() > 0 && output.size(-1) > 1 &&
           output.sizes() != target.sizes() &&
           line_up(output.sizes().slice(0, output.dim() - 1), target.sizes());
  }

  static at::Tensor is_no_probability(const at::Tensor& scores) {
    constexpr double kRounding = 0.01;  // a bfloat16 sum may be this far off
    return scores.lt(-kRounding).logical_or(scores.gt(1 + kRounding));
  }

  /// Leaves the ignored samples out, and throws at a bad value.
  Samples checked_now(Samples samples, const at::Tensor& target) const {
    if (target.is_floating_point() &&
        !samples.labels.eq(target.flatten()).all().item<bool>()) {
      throw levin::Error("the field \"" + field_ +
                         "\" holds fractions, expected class numbers");
    }
    if (ignored_) {
      const auto rows = samples.labels.ne(*ignored_).nonzero().squeeze(1);
      samples = {.scores = samples.scores.index_select(0, rows),
                 .labels = samples.labels.index_select(0, rows)};
    }
    check_labels(samples);
    if (takes_probs_) {
      check_probs(samples.scores);
    }
    return samples;
  }

  /// Masks the ignored samples and the bad labels, and notes a bad value for
  /// report_bad_input(). A bad label must not reach a kernel that indexes by
  /// it: on a GPU, that would end the process.
  Samples checked_later(Samples samples, const at::Tensor& target) const {
    const auto given =
        target.is_floating_point() ? target.flatten() : samples.labels;
    samples.labels = samples.labels.clamp(0, samples.classes() - 1);
    samples.mask = samples.labels.eq(given);
    auto is_bad = samples.mask.logical_not();
    if (ignored_) {
      const auto is_wanted = given.ne(*ignored_);
      samples.mask &= is_wanted;
      is_bad &= is_wanted;
    }

    has_bad_label_.raise_if_any(is_bad);
    if (takes_probs_) {
      has_bad_probability_.raise_if_any(is_no_probability(samples.scores) &
                                        samples.mask.unsqueeze(1));
    }
    return samples;
  }

  void check_labels(const Samples& samples) const {
    const auto labels = samples.labels.accessor<int64_t, 1>();
    const int64_t classes = samples.classes();
    for (int64_t i = 0; i < labels.size(0); ++i) {
      if (labels[i] < 0 || labels[i] >= classes) {
        throw levin::Error(
            c10::str("the field \"", field_, "\" holds the label ", labels[i],
                     ", expected 0 to ", classes - 1, ", or ignore_index"));
      }
    }
  }

  static void check_probs(const at::Tensor& scores) {
    const auto wrong = scores.masked_select(is_no_probability(scores));
    if (wrong.numel() > 0) {
      throw levin::Error(c10::str("the output holds ", wrong[0].item<double>(),
                                  kExpectedProbs));
    }
  }

  std::string field_;
  bool takes_probs_;
  std::optional<int64_t> ignored_;

  StickyFlag has_bad_label_;
  StickyFlag has_bad_probability_;
};

}  // namespace metrics
