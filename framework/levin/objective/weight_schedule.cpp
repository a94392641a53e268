#include <cmath>
#include <numbers>

#include <levin/objective/weight_schedule.h>

namespace levin::detail {

WeightSchedule::WeightSchedule(const Options& spec) {
  constexpr auto kNotNegative = Range::at_least(0);
  const Options weight = spec["weight"];
  if (weight.type() != Options::Type::kObject) {
    to_ = spec.get("weight", 1.0, kNotNegative);
    return;
  }

  weight.get<std::string>("name");  // it has no default
  const Options options = weight["options"];
  if (weight.choice("name", {"warmup", "ramp"}) == "ramp") {
    from_ = options.get("from", 0.0, kNotNegative);
    start_ = options.get<int>("start_step", 0, kNotNegative);
  }
  to_ = options["to"].as<double>(kNotNegative);
  end_ = start_ + options["steps"].as<int>(Range::at_least(1));
  is_cosine_ = options.choice("shape", {"linear", "cosine"}) == "cosine";
  weight.reject_unknown_keys();
}

double WeightSchedule::at(int64_t step) const {
  if (step >= end_) {
    return to_;
  }
  if (step <= start_) {
    return from_;
  }
  const double progress =
      static_cast<double>(step - start_) / static_cast<double>(end_ - start_);
  return std::lerp(
      from_, to_,
      is_cosine_ ? (1 - std::cos(std::numbers::pi * progress)) / 2 : progress);
}

}  // namespace levin::detail
