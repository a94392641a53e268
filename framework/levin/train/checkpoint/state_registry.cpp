#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/distributed/state_transfer.h>
#include <levin/train/checkpoint/state_registry.h>

namespace levin::detail {
namespace {

constexpr const char* kWorldSizeName = "world_size";

std::string rank_prefix(int64_t rank) {
  return fmt::format("ranks/{}/", rank);
}

/// The prefixes of the shares that this rank loads.
std::vector<std::string> prefixes_to_load(StateScope scope, const Group& group,
                                          int64_t saved_world_size) {
  if (scope == StateScope::kShared) {
    return {""};
  }
  if (scope != StateScope::kSummed) {
    return {rank_prefix(scope == StateScope::kReplicated ? 0 : group.rank())};
  }
  std::vector<std::string> prefixes;
  for (int64_t rank = group.rank(); rank < saved_world_size;
       rank += group.size()) {
    prefixes.push_back(rank_prefix(rank));
  }
  return prefixes;
}

}  // namespace

void StateRegistry::add(const std::string& name, Save save, Load load,
                        const StateOptions& options) {
  add_single(name + "/", std::move(save), std::move(load), options);
}

void StateRegistry::add_single(std::string prefix, Save save, Load load,
                               const StateOptions& options) {
  if (options.scope == StateScope::kSummed) {
    throw Error(fmt::format(
        "the state \"{}\" is summed, so its load() must take a span of shares",
        prefix));
  }
  const auto load_one =
      [load = std::move(load)](std::span<const StateDict> shares) {
        load(shares.empty() ? StateDict() : shares.front());
      };
  add_entry({.prefix = std::move(prefix),
             .save = std::move(save),
             .load = load_one,
             .options = options});
}

void StateRegistry::add_entry(Entry entry) {
  const auto is_shared = [](const Entry& any) {
    return any.options.scope == StateScope::kShared;
  };
  for (const Entry& other : entries_) {
    if (other.prefix == entry.prefix && is_shared(other) == is_shared(entry)) {
      throw Error(
          fmt::format("the state \"{}\" is registered twice", entry.prefix));
    }
  }
  entries_.push_back(std::move(entry));
}

StateDict StateRegistry::save_shared(const Group& group) const {
  StateDict state;
  state.set_integer(kWorldSizeName, group.size());
  for (const Entry& entry : entries_) {
    if (entry.options.scope == StateScope::kShared) {
      StateDict part;
      entry.save(part);
      state.insert(entry.prefix, part);
    }
  }
  return state;
}

StateDict StateRegistry::gather_rank_state(const Group& group) const {
  StateDict own;
  for (const Entry& entry : entries_) {
    const StateScope scope = entry.options.scope;
    if (scope != StateScope::kShared &&
        (scope != StateScope::kAllButRankZero || group.rank() > 0)) {
      StateDict part;
      entry.save(part);
      own.insert(entry.prefix, part);
    }
  }

  StateDict state;
  for (int64_t rank = 0; const StateDict& theirs : gather_state(group, own)) {
    state.insert(rank_prefix(rank++), theirs);
  }
  return state;
}

void StateRegistry::load(const StateDict& saved, const Group& group,
                         LoadOrder order) const {
  const int64_t world_size = saved_world_size(saved);
  for (const Entry& entry : entries_) {
    const StateOptions& options = entry.options;
    if (options.order != order) {
      continue;
    }

    std::vector<StateDict> shares;
    for (const auto& prefix :
         prefixes_to_load(options.scope, group, world_size)) {
      const std::string name = prefix + entry.prefix;
      const StateDict share = saved.under(name);
      if (name.ends_with('/') ? !share.empty() : saved.contains(name)) {
        shares.push_back(share);
      }
    }

    // The sum of no shares is zero, so such an entry must be loaded too.
    if (!shares.empty() || options.loads_if_absent ||
        options.scope == StateScope::kSummed) {
      entry.load(shares);
    }
  }
}

int64_t StateRegistry::saved_world_size(const StateDict& saved) {
  return saved.integer(kWorldSizeName);
}

}  // namespace levin::detail
