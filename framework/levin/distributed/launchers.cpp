#include <array>
#include <limits>

#include <fmt/format.h>
#include <unistd.h>

#include <levin/core/error.h>
#include <levin/distributed/launchers.h>
#include <levin/support/env.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

constexpr int kMostRanks = 1 << 20;

struct LauncherVariables {
  const char* rank;
  const char* size;
  const char* local_rank;
};

// The first match wins. SLURM comes last, because torchrun and mpirun may
// themselves run under srun.
constexpr std::array<LauncherVariables, 4> kLaunchers = {{
    {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_RANK"},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
    {"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"},
}};

std::optional<std::string> first_variable(
    std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (auto value = env_variable(name)) {
      return value;
    }
  }
  return std::nullopt;
}

/// A batch script and an interactive shell have the variables of task 0 too,
/// though no other task is running.
bool is_slurm_shell() {
  constexpr std::string_view kInteractiveStep = "4294967290";
  const auto step = env_variable("SLURM_STEP_ID");
  return step ? step == kInteractiveStep
              : env_variable("ENVIRONMENT") == "BATCH";
}

/// "gpu[03-05,9],cpu1" gives "gpu03".
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() == '[') {
      host += list.substr(1, list.find_first_of(",-]") - 1);
      list.remove_prefix(std::min(list.find(']'), list.size() - 1));
    } else {
      host += list.front();
    }
    list.remove_prefix(1);
  }
  return host;
}

std::string store_host(const RankInfo& info,
                       const LauncherVariables& launcher) {
  if (const auto host = env_variable("MASTER_ADDR")) {
    return *host;
  }
  if (first_variable({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS"}) ==
          std::to_string(info.size) ||
      first_variable({"SLURM_STEP_NUM_NODES", "SLURM_NNODES"}) == "1") {
    return "127.0.0.1";
  }

  // Under mpirun, the SLURM step only runs its daemons, and its node list lacks
  // the first node.
  const bool is_srun =
      !first_variable({"OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID"});
  const auto nodes =
      first_variable({is_srun ? "SLURM_STEP_NODELIST" : "SLURM_JOB_NODELIST",
                      "SLURM_JOB_NODELIST", "SLURM_NODELIST"});
  if (!nodes) {
    throw Error(fmt::format(
        "MASTER_ADDR is not set, but {} is {}. Set it to the machine of rank 0",
        launcher.size, info.size));
  }
  return first_host(*nodes);
}

/// A name that is the same for all ranks of a job, and differs between jobs. It
/// is empty if the launcher has no such name.
std::string job_name(const RankInfo& info) {
  if (const auto name = env_variable("PMIX_NAMESPACE")) {
    return *name;
  }
  if (const auto local_size = env_variable("MPI_LOCALNRANKS")) {
    return local_size == std::to_string(info.size)
               ? std::to_string(::getppid())
               : env_variable("SLURM_JOB_ID").value_or("");
  }
  const auto job = env_variable("SLURM_JOB_ID");
  return job ? *job + "." + env_variable("SLURM_STEP_ID").value_or("") : "";
}

uint16_t store_port(const RankInfo& info) {
  if (const auto port = integer_env_variable(
          "MASTER_PORT", 1, std::numeric_limits<uint16_t>::max())) {
    return *port;
  }
  // Jobs that share a machine get ports of their own, below the range that
  // Linux hands out by itself. The last resort is PyTorch's default.
  const std::string job = job_name(info);
  return job.empty() ? 29500 : 15000 + (derive_seed(0, job) % 14000);
}

RankInfo read_rank_info(const LauncherVariables& launcher, int size) {
  RankInfo info{
      .rank = integer_env_variable(launcher.rank, 0, size - 1).value_or(0),
      .size = size,
      .local_rank = integer_env_variable(launcher.local_rank, 0, size - 1)};
  info.host = store_host(info, launcher);
  info.port = store_port(info);
  info.is_port_served_by_launcher =
      env_variable("TORCHELASTIC_USE_AGENT_STORE") == "True";

  // The store of torchrun's agent outlives a restart, so each attempt needs its
  // own keys. Any other store is new, and must not use the count: each machine
  // counts its own restarts, so the ranks could disagree.
  if (info.is_port_served_by_launcher) {
    info.job = env_variable("TORCHELASTIC_RESTART_COUNT").value_or("");
  }
  return info;
}

/// Whether SLURM shows this task only its own share of the node's GPUs.
bool has_slurm_bound_gpus(int count) {
  // The value may name the kind of GPU first, as in "a100:2".
  const auto per_task = env_variable("SLURM_GPUS_PER_TASK").value_or("");
  return per_task.substr(per_task.rfind(':') + 1) == std::to_string(count) ||
         integer_env_variable("SLURM_GPUS_ON_NODE", 0, kMostRanks) > count;
}

}  // namespace

std::string name_of_visible_gpus(int count) {
  // Where control groups hide the others, every task's GPU has the index 0.
  const bool is_bound = count > 0 && has_slurm_bound_gpus(count);
  return fmt::format("{}/{}", env_variable("CUDA_VISIBLE_DEVICES").value_or(""),
                     is_bound ? env_variable("SLURM_PROCID").value_or("") : "");
}

std::optional<RankInfo> rank_from_launcher() {
  for (const auto& launcher : kLaunchers) {
    if (!env_variable(launcher.rank) || !env_variable(launcher.size)) {
      continue;
    }
    const int size =
        integer_env_variable(launcher.size, 1, kMostRanks).value_or(1);
    if (size == 1 || (&launcher == &kLaunchers.back() && is_slurm_shell())) {
      return std::nullopt;
    }
    return read_rank_info(launcher, size);
  }

  // Without these errors, each machine would train by itself and seem to
  // succeed.
  if (integer_env_variable("WORLD_SIZE", 1, kMostRanks) > 1) {
    throw Error("WORLD_SIZE is set, but RANK is not. Set both or neither");
  }
  if (env_variable("MASTER_ADDR") &&
      env_variable("RANK").value_or("0") != "0") {
    throw Error("RANK is set, but WORLD_SIZE is not. Set both or neither");
  }
  return std::nullopt;
}

}  // namespace levin::detail
