#include <cmath>

#include <fmt/format.h>

#include <levin/config/trainer_config.h>
#include <levin/runtime/device.h>
#include <levin/runtime/onednn.h>

namespace levin::detail {

TrainerConfig::TrainerConfig(Options trainer, Driver driver)
    : keys(std::move(trainer)), is_trainer(driver == Driver::kTrainer) {
  check_combinations();
  check_devices();
  keys.reject_unknown_keys();

  if (!overfit_batches.is_zero()) {
    limit_train_batches = limit_val_batches = overfit_batches;
  }
  if (fast_dev_run > 0) {
    apply_fast_dev_run();
  }
}

void TrainerConfig::check_combinations() const {
  if (val_check_interval.is_zero()) {
    keys["val_check_interval"].fail("expected a number above 0, found 0");
  }
  if (!check_val_every_n_epoch && !val_check_interval.count) {
    keys["check_val_every_n_epoch"].fail(
        "can only be null when val_check_interval is a number of batches");
  }
  if (base_weights && !std::filesystem::is_regular_file(*base_weights)) {
    keys["base_weights"].fail(
        fmt::format("there is no file \"{}\"", base_weights->string()));
  }
  if (matmul == "onednn" && !has_onednn()) {
    keys["matmul"].fail(
        R"(oneDNN (libdnnl.so.3) was not found; use "auto" or "stock")");
  }
}

void TrainerConfig::check_devices() const {
  const Gpus gpus = find_gpus(accelerator);
  choose_device(accelerator, keys["accelerator"], gpus, /*index=*/0);

  for (const int index : devices.indices) {
    if (index >= gpus.count) {
      keys["devices"].fail(fmt::format(
          "lists GPU {}, but {}", index,
          gpus.count == 0
              ? "the run is on the CPU. Give a number of processes instead"
              : fmt::format("the last one here is GPU {}", gpus.count - 1)));
    }
  }
}

void TrainerConfig::apply_fast_dev_run() {
  const BatchCount limit{.count = fast_dev_run, .place = keys["fast_dev_run"]};
  limit_train_batches = limit_val_batches = limit;
  limit_test_batches = limit_predict_batches = limit;
  val_check_interval = {};
  check_val_every_n_epoch = max_epochs = 1;
  max_steps.reset();
  max_time.reset();
  num_sanity_val_steps = 0;

  logger.clear();
  enable_checkpointing = false;
  resume = {};
}

int64_t TrainerConfig::bucket_bytes() const {
  return static_cast<int64_t>(bucket_cap_mb * (1 << 20));
}

TuningOptions TrainerConfig::tuning_options() const {
  // The tuned kernels are the CPU's. They would only lengthen a GPU's calls.
  const bool is_on = tuned && find_gpus(accelerator).count == 0;
  return {.enabled = is_on,
          .onednn_matmul = is_on && (matmul == "auto" ? is_onednn_faster()
                                                      : matmul == "onednn"),
          .small_matmul = matmul != "stock",
          .channels_last = channels_last,
          .flush_denormals = flush_denormals};
}

ProcessSettings TrainerConfig::process_settings() const {
  return {.threads = threads,
          .deterministic = deterministic,
          .detect_anomaly = detect_anomaly,
          .default_type = precision.storage_type};
}

LaunchOptions TrainerConfig::launch_options() const {
  const auto milliseconds = static_cast<int64_t>(std::ceil(timeout * 1000));
  return {.devices = devices.count,
          .devices_place = keys["devices"],
          .gpus = find_gpus(accelerator).count,
          .timeout = std::chrono::milliseconds(milliseconds)};
}

Placement TrainerConfig::placement(int gpu_rank) const {
  const std::vector<int>& listed = devices.indices;
  if (!listed.empty() && gpu_rank >= std::ssize(listed)) {
    keys["devices"].fail(fmt::format(
        "lists too few GPUs: this machine runs at least {} processes",
        gpu_rank + 1));
  }
  const int index = listed.empty() ? gpu_rank : listed[gpu_rank];
  return {.device = choose_device(accelerator, keys["accelerator"],
                                  find_gpus(accelerator), index),
          .precision = precision};
}

}  // namespace levin::detail
