#include <algorithm>
#include <array>
#include <atomic>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <levin/distributed/child_processes.h>
#include <levin/distributed/launch.h>
#include <levin/distributed/launchers.h>
#include <levin/support/env.h>

namespace levin::detail {
namespace {

using std::chrono::milliseconds;

/// The ranks that "devices" has started. Each runs the whole program, so the
/// same processes serve all of its Trainers. The destructor waits for them when
/// the program ends.
struct LocalJob {
  explicit LocalJob(int world_size) : children(world_size) {}
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;

  ~LocalJob() {
    // After a failure, they only get enough time to print their messages.
    const milliseconds time_limit = has_failed ? milliseconds(3000) : timeout;
    if (const auto open = connections.lock()) {
      open->abandon("its program has ended");
    }
    children.wait(time_limit);
  }

  ChildProcesses children;
  std::weak_ptr<Collectives> connections;
  milliseconds timeout{};
  static inline std::atomic<bool> has_failed = false;
};

/// The machine's name and a slash.
std::string own_machine() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return fmt::format("{}/", name.data());
}

/// The cores that this process may run on.
std::string own_cores() {
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return {reinterpret_cast<const char*>(&cores), sizeof cores};
}

int find_gpu_rank(const Group& group, std::optional<int> local_rank, int gpus) {
  const std::string machine = own_machine();
  const std::string own = machine + name_of_visible_gpus(gpus);
  const auto all = group.all_gather(own);

  const bool do_all_share = std::ranges::all_of(all, [&](const auto& other) {
    return other == own || !other.starts_with(machine);
  });
  return local_rank && do_all_share
             ? *local_rank
             : static_cast<int>(
                   std::count(all.begin(), all.begin() + group.rank(), own));
}

JoinedGroup locate_in_group(const Group& group, std::optional<int> local_rank,
                            int gpus) {
  if (group.size() == 1) {
    return {.group = group};
  }
  JoinedGroup joined{.group = group,
                     .gpu_rank = find_gpu_rank(group, local_rank, gpus)};

  // Only ranks that run on the same cores must divide the threads. A launcher
  // may have bound each rank to cores of its own.
  const std::string own = own_machine() + own_cores();
  const int ranks_on_these_cores =
      std::ranges::count(group.all_gather(own), own);
  if (ranks_on_these_cores > 1 && !env_variable("OMP_NUM_THREADS")) {
    joined.threads = std::max(at::get_num_threads() / ranks_on_these_cores, 1);
  }
  return joined;
}

Group join_local_processes(int size, const LaunchOptions& options) {
  const auto checked = [&](const RankInfo& info) {
    if (info.size != size) {
      options.devices_place.fail(
          fmt::format("is {}, but this program already runs as {} processes",
                      size, info.size));
    }
    return info;
  };
  if (const auto info = rank_from_parent()) {
    return Group(
        connect({.rank_info = checked(*info), .timeout = options.timeout}));
  }

  static LocalJob job(size);
  const RankInfo info = checked(job.children.rank_info());
  job.timeout = options.timeout;
  LocalJob::has_failed = true;  // until all ranks have connected
  const auto connections =
      connect({.rank_info = info,
               .timeout = options.timeout,
               .watch = [] { job.children.check_running(); },
               .on_failure = [] { LocalJob::has_failed = true; }});
  LocalJob::has_failed = false;
  job.connections = connections;
  return Group(connections);
}

}  // namespace

JoinedGroup join_group(const LaunchOptions& options,
                       std::optional<Group> own_group) {
  if (own_group) {
    return locate_in_group(*own_group, std::nullopt, options.gpus);
  }
  if (const auto info = rank_from_launcher()) {
    if (info->size % options.devices.value_or(1) != 0) {
      options.devices_place.fail(fmt::format(
          "is {}, but a launcher has started {} processes. Leave it out, or "
          "set it to the number on each machine",
          *options.devices, info->size));
    }
    return locate_in_group(
        Group(connect({.rank_info = *info, .timeout = options.timeout})),
        info->local_rank, options.gpus);
  }
  const int size = options.devices.value_or(options.gpus);
  return locate_in_group(
      size > 1 ? join_local_processes(size, options) : Group(), std::nullopt,
      options.gpus);
}

}  // namespace levin::detail
