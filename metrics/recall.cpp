#include "common/class_score.h"

namespace {

class Recall final : public metrics::ClassScore {
 public:
  using ClassScore::ClassScore;

  static constexpr std::string_view name() { return "recall"; }
  static constexpr std::string_view help() {
    return "The share of a class's samples that are found.";
  }

 protected:
  at::Tensor chances(const metrics::ClassCounts& counts) const override {
    return counts.labelled;
  }
};

}  // namespace

LEVIN_PLUGIN(Recall)
