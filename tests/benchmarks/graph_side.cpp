// Levin's side of the graph row: bench_graph WORKLOAD_JSON EPOCHS_IN_A_TURN
#include "../../examples/graph/gin.h"
#include "turns.h"
#include "workloads.h"

namespace {

class GinTakingTurns : public Gin {
 public:
  GinTakingTurns(const levin::GraphDataset& graphs, int epochs_in_turn,
                 torch::Device device)
      : Gin({}, graphs["x"].size(1), graphs["y"].max().item<int64_t>() + 1),
        epochs_in_turn_(epochs_in_turn),
        turns_(device) {}

  void on_train_batch_end(levin::Run&, const levin::Step&,
                          const levin::Batch&) override {
    turns_.step_done();
  }

  void on_train_epoch_end(levin::Run& run) override {
    loss_ += run.results().at("train_loss") / epochs_in_turn_;
    if (++epochs_ % epochs_in_turn_ == 0 &&
        !turns_.epoch_done(std::exchange(loss_, 0))) {
      run.request_stop();
    }
  }

 private:
  int epochs_in_turn_;
  int epochs_ = 0;
  double loss_ = 0;
  bench::Turns turns_;
};

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw levin::Error("expected a workload and a count. Use ./dev bench");
  }
  torch::set_num_threads(2);
  const bench::Workload workload(levin::Options::parse(argv[1]));
  levin::Trainer trainer(workload.configure({}));
  const auto graphs = levin::read_tu(workload.data);
  GinTakingTurns model(graphs, std::stoi(argv[2]), workload.device);
  trainer.fit(model, *packed(graphs, workload.batch_size, /*shuffle=*/true));
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
