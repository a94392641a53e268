#include "class_score.h"

namespace {

class Recall final : public metrics::ClassScore {
 public:
  using ClassScore::ClassScore;

  static constexpr std::string_view name() { return "recall"; }
  static constexpr std::string_view help() {
    return "The share of a class's samples that are found.";
  }

 protected:
  at::Tensor chances(const at::Tensor& labelled,
                     const at::Tensor& /*predicted*/) const override {
    return labelled;
  }
};

}  // namespace

LEVIN_PLUGIN(Recall)
