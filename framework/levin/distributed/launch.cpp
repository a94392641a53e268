#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>

#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <levin/core/variables.h>
#include <levin/distributed/children.h>
#include <levin/distributed/gradient_sync.h>
#include <levin/distributed/launch.h>
#include <levin/distributed/launchers.h>

namespace levin::detail {
namespace {

using std::chrono::milliseconds;

/// The children run the whole program, so they serve all of its Trainers, and
/// this waits for them when the program ends.
struct Family {
  explicit Family(int world_size) : children(world_size) {}
  Family(const Family&) = delete;
  Family& operator=(const Family&) = delete;

  ~Family() {
    // After a failure they only get the time to print their messages.
    const milliseconds patience = has_failed ? milliseconds(3000) : timeout;
    if (const auto open = connections.lock()) {
      open->abandon("its program has ended");
    }
    children.wait(patience);
  }

  Children children;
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

Membership find_neighbours(const Group& group, std::optional<int> local_rank) {
  if (group.size() == 1) {
    return {.group = group};
  }
  const std::string own = own_cores();
  const auto all = group.all_gather(own);
  const auto is_on_this_machine = [&](const std::string& other) {
    return other.starts_with(own.substr(0, own.find('/') + 1));
  };

  Membership membership{
      .group = group,
      .local_rank = local_rank.value_or(std::count_if(
          all.begin(), all.begin() + group.rank(), is_on_this_machine))};

  // A launcher that binds each rank to cores has shared them out already.
  const int sharers = std::ranges::count(all, own);
  if (sharers > 1 && !variable("OMP_NUM_THREADS")) {
    membership.threads = std::max(at::get_num_threads() / sharers, 1);
  }
  return membership;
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

Membership Launch::join(std::optional<Group> own_group) const {
  if (own_group) {
    return find_neighbours(*own_group, std::nullopt);
  }
  if (const auto seat = seat_from_launcher()) {
    if (seat->size % device_count_ != 0) {
      devices_.fail(fmt::format(
          "is {}, but a launcher has started {} processes. Leave it out, or "
          "set it to the number on each machine",
          device_count_, seat->size));
    }
    return find_neighbours(Group(connect({.seat = *seat, .timeout = timeout_})),
                           seat->local_rank);
  }
  return find_neighbours(device_count_ > 1 ? join_local_processes() : Group(),
                         std::nullopt);
}

Group Launch::join_local_processes() const {
  const auto checked = [&](const Seat& seat) {
    if (seat.size != device_count_) {
      devices_.fail(
          fmt::format("is {}, but this program already runs as {} processes",
                      device_count_, seat.size));
    }
    return seat;
  };
  if (const auto seat = seat_from_parent()) {
    return Group(connect({.seat = checked(*seat), .timeout = timeout_}));
  }

  static Family family(device_count_);
  const Seat seat = checked(family.children.seat());
  family.timeout = timeout_;
  Family::has_failed = true;  // until they have all come
  const auto connections =
      connect({.seat = seat,
               .timeout = timeout_,
               .watch = [] { family.children.check_running(); },
               .on_failure = [] { Family::has_failed = true; }});
  Family::has_failed = false;
  family.connections = connections;
  return Group(connections);
}

}  // namespace levin::detail
