#include "common/class_score.h"

namespace {

class Precision final : public metrics::ClassScore {
 public:
  using ClassScore::ClassScore;

  static constexpr std::string_view name() { return "precision"; }
  static constexpr std::string_view help() {
    return "The share of a class's predictions that are right.";
  }

 protected:
  at::Tensor chances(const metrics::ClassCounts& counts) const override {
    return counts.predicted;
  }
};

}  // namespace

LEVIN_PLUGIN(Precision)
