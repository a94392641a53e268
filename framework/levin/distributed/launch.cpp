#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <levin/distributed/child_processes.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/distributed/launch.h>
#include <levin/distributed/launchers.h>
#include <levin/support/env.h>

namespace levin::detail {
namespace {

using std::chrono::milliseconds;

/// The children run the whole program, so they serve all of its Trainers, and
/// this waits for them when the program ends.
struct LocalJob {
  explicit LocalJob(int world_size) : children(world_size) {}
  LocalJob(const LocalJob&) = delete;
  LocalJob& operator=(const LocalJob&) = delete;

  ~LocalJob() {
    // After a failure they only get the time to print their messages.
    const milliseconds patience = has_failed ? milliseconds(3000) : timeout;
    if (const auto open = connections.lock()) {
      open->abandon("its program has ended");
    }
    children.wait(patience);
  }

  ChildProcesses children;
  std::weak_ptr<Collectives> connections;
  milliseconds timeout{};
  static inline std::atomic<bool> has_failed = false;
};

/// The machine's name, a slash, and the cores that this process may run on.
std::string own_cores() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  cpu_set_t cores{};
  ::sched_getaffinity(0, sizeof cores, &cores);
  return fmt::format(
      "{}/{}", name.data(),
      std::string_view(reinterpret_cast<const char*>(&cores), sizeof cores));
}

JoinedGroup find_neighbours(const Group& group, std::optional<int> local_rank) {
  if (group.size() == 1) {
    return {.group = group};
  }
  const std::string own = own_cores();
  const auto all = group.all_gather(own);
  const auto is_on_this_machine = [&](const std::string& other) {
    return other.starts_with(own.substr(0, own.find('/') + 1));
  };

  JoinedGroup joined{
      .group = group,
      .local_rank = local_rank.value_or(std::count_if(
          all.begin(), all.begin() + group.rank(), is_on_this_machine))};

  // A launcher that binds each rank to cores has shared them out already.
  const int sharers = std::ranges::count(all, own);
  if (sharers > 1 && !env_variable("OMP_NUM_THREADS")) {
    joined.threads = std::max(at::get_num_threads() / sharers, 1);
  }
  return joined;
}

milliseconds read_timeout(const Options& trainer) {
  const double seconds = trainer.get(
      "timeout", 1800.0, {.low = 0, .high = 2e6, .excludes_low = true});
  return milliseconds(static_cast<int64_t>(std::ceil(seconds * 1000)));
}

}  // namespace

Launch::Launch(const Options& trainer)
    : devices_(trainer["devices"]),
      device_count_(trainer.get("devices", 1, Range::between(1, 1024))),
      timeout_(read_timeout(trainer)) {
  read_bucket_bytes(trainer);
}

JoinedGroup Launch::join(std::optional<Group> own_group) const {
  if (own_group) {
    return find_neighbours(*own_group, std::nullopt);
  }
  if (const auto info = rank_from_launcher()) {
    if (info->size % device_count_ != 0) {
      devices_.fail(fmt::format(
          "is {}, but a launcher has started {} processes. Leave it out, or "
          "set it to the number on each machine",
          device_count_, info->size));
    }
    return find_neighbours(
        Group(connect({.rank_info = *info, .timeout = timeout_})),
        info->local_rank);
  }
  return find_neighbours(device_count_ > 1 ? join_local_processes() : Group(),
                         std::nullopt);
}

Group Launch::join_local_processes() const {
  const auto checked = [&](const RankInfo& info) {
    if (info.size != device_count_) {
      devices_.fail(
          fmt::format("is {}, but this program already runs as {} processes",
                      device_count_, info.size));
    }
    return info;
  };
  if (const auto info = rank_from_parent()) {
    return Group(connect({.rank_info = checked(*info), .timeout = timeout_}));
  }

  static LocalJob job(device_count_);
  const RankInfo info = checked(job.children.rank_info());
  job.timeout = timeout_;
  LocalJob::has_failed = true;  // until they have all come
  const auto connections =
      connect({.rank_info = info,
               .timeout = timeout_,
               .watch = [] { job.children.check_running(); },
               .on_failure = [] { LocalJob::has_failed = true; }});
  LocalJob::has_failed = false;
  job.connections = connections;
  return Group(connections);
}

}  // namespace levin::detail
