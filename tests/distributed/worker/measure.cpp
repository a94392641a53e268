// An epoch of metrics on rows of the data in tests/reference/expected.
#include "../../metrics/largest_output.h"
#include "collective_counter.h"
#include "scenarios.h"

namespace worker {
namespace {

/// Counts the output's rows with a collective of its own, as a metric of the
/// first release does.
class RowCount final : public levin::Metric {
 public:
  static constexpr std::string_view name() { return "row_count"; }

  void update(const Batch& /*data*/, const Step& step) override {
    rows_ += step.output.size(0);
  }
  Tensor compute(levin::Group& group) override {
    auto total = torch::tensor(rows_);
    group.all_reduce(total);
    return total;
  }
  void reset() override { rows_ = 0; }

 private:
  int64_t rows_ = 0;
};

/// Its output is a field of the batch, and its loss is that field's mean.
class Relay : public levin::Module {
 public:
  explicit Relay(std::string field) : field_(std::move(field)) {}

  Step training_step(const Batch& batch) override {
    return {.loss = batch[field_].mean() + (0 * weight_),
            .output = batch[field_]};
  }

 private:
  std::string field_;
  Tensor weight_ = register_parameter("weight", torch::zeros({}));
};

}  // namespace

StateDict measure(Trainer& trainer) {
  const Options options = trainer.config()["model"];
  const Options data = Options::load(
      SOURCE_DIR "/tests/reference/expected/metrics.json")["data"];

  // A rank's rows lie between its cut and the next.
  const auto cuts = options.get<std::vector<int64_t>>("cuts");
  const int rank = trainer.group().rank();
  const auto output = options.get<std::string>("output");
  const auto own_rows = [&](const std::string& field) {
    return data.get<Tensor>(field).slice(0, cuts.at(rank), cuts.at(rank + 1));
  };
  Batch batch = {{output, own_rows(output)}};
  for (const auto& field : data.keys()) {
    batch.set(field, own_rows(field));
  }

  const auto counter = std::make_shared<CollectiveCounter>(trainer.group());
  Relay model(output);
  levin::Stepper stepper(
      model, trainer.config().with("metrics", options["metrics"].to_json()),
      levin::Registry().add<RowCount>().add<testing::LargestOutput>(),
      levin::Group(counter));
  stepper.step(batch);

  StateDict seen;
  counter->calls = 0;
  note_results(stepper.end_epoch(), seen);
  seen.set_integer("collectives", counter->calls);
  return seen;
}

}  // namespace worker
