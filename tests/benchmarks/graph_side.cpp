// Levin's side of the graph row: bench_graph TU_FOLDER EPOCHS_IN_A_TURN
#include "../../examples/graph/gin.h"
#include "turns.h"

namespace {

class GinTakingTurns : public Gin {
 public:
  GinTakingTurns(const levin::GraphDataset& graphs, int epochs_in_turn)
      : Gin({}, graphs["x"].size(1), graphs["y"].max().item<int64_t>() + 1),
        epochs_in_turn_(epochs_in_turn) {}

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
    throw levin::Error("expected a folder and a count. Use ./dev bench");
  }
  torch::set_num_threads(2);
  levin::Trainer trainer(levin::Options::parse(R"({"seed": 0, "trainer": {
    "max_epochs": -1, "enable_checkpointing": false}})"));
  const auto graphs = levin::read_tu(argv[1]);
  GinTakingTurns model(graphs, std::stoi(argv[2]));
  trainer.fit(model, *packed(graphs, 32, /*shuffle=*/true));
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
