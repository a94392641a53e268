#include "common/class_score.h"

namespace {

class F1 final : public metrics::ClassScore {
 public:
  using ClassScore::ClassScore;

  static constexpr std::string_view name() { return "f1"; }
  static constexpr std::string_view help() {
    return "The harmonic mean of precision and recall.";
  }

 protected:
  at::Tensor chances(const metrics::ClassCounts& counts) const override {
    return counts.labelled.add(counts.predicted).div(2);
  }
};

}  // namespace

LEVIN_PLUGIN(F1)
