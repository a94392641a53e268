// Which rank gets which device.
#include "distributed/job.h"

using namespace testing;

namespace {

Configs on_gpus(const std::string& devices = "1") {
  return {
      {"run",
       scenario(
           "fit_scalar",
           R"({"trainer": {"accelerator": "auto"}, "model": {"values": [1, 2]}})")
           .with("trainer.devices", devices)}};
}

Words devices_of(const Job& job, int size) {
  Words devices;
  devices.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    devices.push_back(job.seen("run", rank).text("device"));
  }
  CHECK_FALSE(fs::exists(job.folder / c10::str("run.", size)));
  return devices;
}

/// Starts two tasks on this machine, as srun would.
void start_tasks(Job& job, const Words& first, const Words& second) {
  for (const int task : {0, 1}) {
    Words variables = task == 0 ? first : second;
    variables.insert(
        variables.end(),
        {c10::str("SLURM_PROCID=", task), c10::str("SLURM_LOCALID=", task),
         "SLURM_NTASKS=2", "SLURM_STEP_ID=0", "SLURM_NNODES=1",
         "MASTER_PORT=" + job.port});
    job.start_with(variables, on_gpus());
  }
}

}  // namespace

TEST_CASE("devices starts a rank on each GPU, or on those that it lists") {
  const auto [devices, gpus, wanted] =
      GENERATE(table<std::string, std::string, Words>(
          {{"auto", "2", {"simulated:0", "simulated:1"}},
           {"-1", "1", {"simulated:0"}},
           {"[2]", "3", {"simulated:2"}},
           {"[2, 0]", "3", {"simulated:2", "simulated:0"}}}));
  CAPTURE(devices);
  Job job;
  job.start_with({"SIMULATED_DEVICES=" + gpus}, on_gpus(devices));
  job.expect_success();
  CHECK(devices_of(job, std::ssize(wanted)) == wanted);
}

TEST_CASE("a GPU that the machine lacks is refused") {
  CHECK_THROWS_WITH(
      levin::Trainer(quiet(R"({"trainer": {"devices": [0, 2]}})")),
      ContainsSubstring("lists GPU 2, but the last one here is GPU 1"));
  CHECK_THROWS_WITH(
      levin::Trainer(quiet(R"({"trainer": {"accelerator": "cuda"}})")),
      ContainsSubstring("found no such GPU"));
}

TEST_CASE("tasks that SLURM has bound to GPUs each take their first") {
  const Words binding =
      GENERATE(Words{"SIMULATED_DEVICES=1", "SLURM_GPUS_PER_TASK=1"},
               Words{"SIMULATED_DEVICES=2", "SLURM_GPUS_PER_TASK=a100:2"},
               Words{"SIMULATED_DEVICES=1", "SLURM_GPUS_ON_NODE=2"});
  CAPTURE(binding);
  Job job;
  start_tasks(job, binding, binding);
  job.expect_success();
  CHECK(devices_of(job, 2) == Words{"simulated:0", "simulated:0"});
}

TEST_CASE("so do tasks that a script has shown different GPUs") {
  Job job;
  start_tasks(job, {"SIMULATED_DEVICES=1", "CUDA_VISIBLE_DEVICES=0"},
              {"SIMULATED_DEVICES=1", "CUDA_VISIBLE_DEVICES=1"});
  job.expect_success();
  CHECK(devices_of(job, 2) == Words{"simulated:0", "simulated:0"});
}

TEST_CASE("tasks that see the same GPUs never share one") {
  // This is how --gpus-per-task=1 --gpu-bind=none looks.
  const Words two = {"SIMULATED_DEVICES=2", "SLURM_GPUS_PER_TASK=1",
                     "SLURM_GPUS_ON_NODE=2"};
  Job job;
  start_tasks(job, two, two);
  job.expect_success();
  CHECK(devices_of(job, 2) == Words{"simulated:0", "simulated:1"});

  const Words one = {"SIMULATED_DEVICES=1", "SLURM_GPUS_ON_NODE=1"};
  Job crowded;
  start_tasks(crowded, one, one);
  const auto outcomes = crowded.wait();
  CHECK(outcomes[0].status == 1);
  CHECK_THAT(outcomes[1].err, ContainsSubstring("needs GPU 1, but found 1"));
}
