// Levin on one or two ranks: bench_ranks WORKLOAD_JSON TRAINER_JSON
//
// Each rank has one thread and the workload's batch size. A step counts once
// for each rank, so that the times compare throughput.
#include "turns.h"
#include "workloads.h"

namespace {

class Replica : public levin::Module {
 public:
  explicit Replica(const bench::Workload& workload)
      : net_(register_module("net", bench::make_classifier(workload))) {}

  levin::Step training_step(const levin::Batch& batch) override {
    for (int rank = 0; rank < run().group().size(); ++rank) {
      turns_.step_done();
    }
    return {.loss = torch::nn::functional::cross_entropy(
                net_->forward(batch["x"]), batch["y"])};
  }

  // While rank 0 waits for its turn, the other sleeps in the next collective.
  void on_train_epoch_end(levin::Run& run) override {
    if (run.group().rank() == 0 &&
        !turns_.epoch_done(run.results().at("train_loss"))) {
      run.request_stop();
    }
  }

 private:
  torch::nn::Sequential net_;
  bench::Turns turns_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw levin::Error("expected a workload and trainer keys. Use ./dev bench");
  }
  const bench::Workload workload(levin::Options::parse(argv[1]));
  levin::Trainer trainer(
      levin::Options::parse(R"({"seed": 0, "trainer": {
        "max_epochs": -1, "threads": 1, "enable_checkpointing": false}})")
          .with("trainer.limit_train_batches", std::to_string(workload.steps))
          .merged(levin::Options().with("trainer", argv[2])));

  const levin::TensorLoader train(
      bench::load_data(workload),
      {.batch_size = workload.batch_size * trainer.group().size(),
       .shuffle = true});
  Replica model(workload);
  trainer.fit(model, train);
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
