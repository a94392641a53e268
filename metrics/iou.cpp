#include "common/class_score.h"

namespace {

class Iou final : public metrics::ClassScore {
 public:
  using ClassScore::ClassScore;

  static constexpr std::string_view name() { return "iou"; }
  static constexpr std::string_view help() {
    return "The intersection of a class's predictions and labels over their "
           "union, also called the Jaccard index.";
  }

 protected:
  at::Tensor chances(const metrics::ClassCounts& counts) const override {
    return counts.labelled.add(counts.predicted).sub(counts.true_positives);
  }

  // Such a prediction is already in the union of the class that it missed.
  bool pools_ignored_class() const override { return false; }
};

}  // namespace

LEVIN_PLUGIN(Iou)
