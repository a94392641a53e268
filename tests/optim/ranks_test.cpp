#include "distributed/ways_to_train.h"

using namespace testing;

TEST_CASE("optimizers by name end alike on one rank and on two") {
  const Configs configs = {
      {"rmsprop",
       classifier(
           R"({"optimizer": {"name": "rmsprop", "options": {"eps": 1e-3}}})")},
      {"adagrad",
       classifier(
           R"({"optimizer": {"name": "adagrad", "options": {"eps": 1e-3}}})")},
      {"muon_and_lion", classifier(R"({
         "optimizers": [{"name": "muon", "parameters": "input.weight"}, {"name": "lion"}],
         "lr_scheduler": {"name": "cosine", "shares": {"T_max": 1}, "warmup_share": 0.1}})")},
      {"lbfgs",
       classifier(
           R"({"trainer": {"max_epochs": 1}, "optimizer": {"name": "lbfgs",
         "options": {"max_iter": 2, "line_search_fn": "strong_wolfe"}}})")},
      {"adversary",
       adversarial_example()
           .with("trainer.max_epochs", "1")
           .with(
               "losses[0].options.optimizer",
               R"({"name": "lbfgs", "options": {"lr": 0.05, "max_iter": 2}})")}};
  const Job alone;
  alone.run_on(1, configs);
  const Job job;
  job.run_on(2, configs);
  for (const auto& entry : configs) {
    const std::string& way = entry.first;
    CAPTURE(way);
    check_same_end(alone.seen(way, 0), job.seen(way, 0), 1e-8);
    check_same_end(job.seen(way, 0), job.seen(way, 1), 0);
  }
}
