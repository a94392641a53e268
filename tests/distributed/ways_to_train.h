// Runs whose result must not depend on where they are computed.
#pragma once

#include "job.h"

namespace testing {

inline Options classifier(std::string_view more) {
  return scenario("classify", R"({
    "trainer": {"max_epochs": 3},
    "metrics": [{"name": "global_average_loss"}, {"name": "accuracy"},
                {"name": "auroc"}]})")
      .merged(json(more));
}

/// The example's own plugins. Its random mixing factors are fixed, and its
/// batches stay whole, since each rank would split its own slice.
inline Options adversarial_example() {
  const Options example =
      Options::load(source_dir() / "examples/gan/config.json");
  Options config = scenario("generate", R"({"trainer": {"max_epochs": 2}})");
  for (const char* key : {"optimizer", "losses", "callbacks"}) {
    config = config.with(key, example[key].to_json());
  }
  return config.with("losses[0].options.split_batch", "false")
      .with("losses[0].options.regularizers[0].options.mix", "mix");
}

/// Two supervised losses with counts of their own, beside the module's loss.
inline Options supervised(std::string_view more) {
  return classifier(R"({"losses": [
      {"name": "cross_entropy", "options": {"weight": [0.2, 1, 5]}},
      {"name": "focal", "weight": 2, "options": {"ignore_index": 1}}]})")
      .with("metrics", R"([{"name": "accuracy"}])")
      .merged(json(more));
}

inline Options normalized(std::string_view more) {
  return scenario("normalize", R"({
    "trainer": {"max_epochs": 2, "sync_batchnorm": true},
    "optimizer": {"name": "adam", "options": {"lr": 0.01, "eps": 1e-4}}})")
      .merged(json(more));
}

inline Options sharded(const Options& config) {
  return config.with("trainer.shard_optimizer", "true");
}

inline Options compiled(const Options& config) {
  return config.with("trainer.compile", "strict");
}

/// Applies a change such as `sharded` or `compiled` to each config.
inline Configs each(Options (*change)(const Options&), Configs configs) {
  for (auto& entry : configs) {
    entry.second = change(entry.second);
  }
  return configs;
}

/// The ways whose steps can be replayed.
inline Configs replayable_ways() {
  const auto replayable = [](std::string_view more) {
    return classifier(more).with("model.is_replayable", "true");
  };
  return {{"replayable", replayable(R"({"trainer": {"bucket_cap_mb": 0},
                                        "model": {"way": "meddling"}})")},
          {"replayable_windows", replayable(R"({"trainer": {
               "accumulate_grad_batches": 2, "gradient_clip_val": 0.2}})")},
          {"replayable_supervised",
           supervised(R"({"trainer": {"accumulate_grad_batches": 2},
              "model": {"is_replayable": true}})")},
          {"replayable_resizes", replayable(R"({"model": {"resizes": true}})")},
          {"replayable_manual", replayable(R"({"model": {"way": "manual"}})")},
          {"replayable_adversarial", adversarial_example()}};
}

inline Configs ways_to_train() {
  return {{"plain", classifier("{}")},
          {"small_buckets", classifier(R"({
         "trainer": {"bucket_cap_mb": 0.0003},
         "optimizer": {"name": "adamw", "options": {"lr": 0.01}}})")},
          {"weighted_windows", classifier(R"({
         "trainer": {"accumulate_grad_batches": 4, "gradient_clip_val": 0.2,
                     "bucket_cap_mb": 0},
         "optimizer": {"name": "sgd", "options": {"lr": 0.1, "momentum": 0.9}},
         "model": {"way": "weighted"}})")},
          {"penalties", classifier(R"({
         "trainer": {"bucket_cap_mb": 0},
         "regularizers": [
           {"name": "gradient_penalty", "weight": 0.5,
            "options": {"mode": "input", "field": "x"}},
           {"name": "l2", "weight": 0.01, "every_n_steps": 2,
            "options": {"target": "parameters"}}]})")},
          {"changed_gradients", classifier(R"({
         "trainer": {"bucket_cap_mb": 0},
         "optimizer": {"name": "sgd", "options": {"lr": 0.1}},
         "model": {"way": "meddling"}})")},
          {"streams", classifier(R"({
         "trainer": {"accumulate_grad_batches": 3}, "model": {"streams": true}})")},
          {"monitors", classifier(R"({
         "trainer": {"max_epochs": 9, "num_sanity_val_steps": 2},
         "lr_scheduler": {"name": "exponential", "options": {"gamma": 0.5}},
         "callbacks": [
           {"name": "ema", "options": {"decay": 0.5}},
           {"name": "early_stopping",
            "options": {"monitor": "val_loss", "min_delta": 9, "patience": 1}}]})")},
          {"supervised", supervised("{}")},
          {"supervised_streams", supervised(R"({
         "trainer": {"accumulate_grad_batches": 3, "bucket_cap_mb": 0}, "model": {"streams": true}})")},
          {"supervised_lbfgs",
           supervised(
               R"({"trainer": {"max_steps": 2}, "model": {"way": "lbfgs"}})")},
          {"resizes", supervised(R"({
         "trainer": {"accumulate_grad_batches": 2, "bucket_cap_mb": 0}, "model": {"resizes": true},
         "callbacks": [{"name": "ema", "options": {"decay": 0.5}}]})")},
          {"manual", classifier(R"({"model": {"way": "manual"}})")},
          {"lbfgs", classifier(R"({"trainer": {"max_epochs": 1},
                               "model": {"way": "lbfgs"}})")},
          {"adversarial", adversarial_example()},
          {"train_adv", scenario("train_adversary")}};
}

}  // namespace testing
