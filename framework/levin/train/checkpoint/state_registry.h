#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/state_dict.h>

namespace levin::detail {

/// How a piece of state is spread over the ranks. All but the first kind are
/// saved under ranks/R/.
enum class StateScope : uint8_t {
  /// It is the same on all ranks, and is saved once.
  kShared,

  /// Each rank saves and loads its own.
  kPerRank,

  /// Like kPerRank, but rank 0 saves none, since its version is saved already.
  kAllButRankZero,

  /// Each rank holds a share of a sum. After a resume on fewer ranks, one rank
  /// is handed several shares, and after one on more ranks it may get none.
  kSummed,

  /// Each rank saves a copy, and all load the copy of rank 0.
  kReplicated,
};

enum class LoadOrder : uint8_t {
  kWithWeights,

  /// For state that the hooks which start a fit may change, such as that of a
  /// random generator.
  kAfterStartHooks,
};

struct StateOptions {
  StateScope scope = StateScope::kShared;
  LoadOrder order = LoadOrder::kWithWeights;

  /// By default, an entry that a checkpoint lacks is not loaded, so that the
  /// files of earlier releases still open. With this, it loads an empty state.
  bool loads_if_absent = false;
};

/// The named state of a fit. One entry both saves and loads a piece of it.
class LEVIN_API StateRegistry {
 public:
  using Save = std::function<void(StateDict&)>;
  using Load = std::function<void(const StateDict&)>;

  /// Adds a number or a bool, which is saved as `name`.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void add(const std::string& name, Number& number,
           const StateOptions& options = {});

  /// Adds an object with save() and load(), which is saved under `name`/. For
  /// the scopes kSummed and kReplicated, load() takes a span of states.
  template <typename Part>
    requires std::is_class_v<Part>
  void add(const std::string& name, Part& part,
           const StateOptions& options = {});

  /// Adds a pair of functions, whose state is saved under `name`/.
  void add(const std::string& name, Save save, Load load,
           const StateOptions& options = {});

  /// The shared state, and the number of ranks.
  StateDict save_shared(const Group& group) const;

  /// The state of all ranks. Every rank must call it.
  StateDict gather_rank_state(const Group& group) const;

  /// Loads the entries of one order, in the order in which they were added.
  void load(const StateDict& saved, const Group& group, LoadOrder order) const;

  static int64_t saved_world_size(const StateDict& saved);

 private:
  using LoadShares = std::function<void(std::span<const StateDict>)>;

  struct Entry {
    /// It ends with a slash, unless it is the whole name of a single number.
    std::string prefix;
    Save save;
    LoadShares load;
    StateOptions options;
  };

  void add_entry(Entry entry);
  void add_single(std::string prefix, Save save, Load load,
                  const StateOptions& options);

  std::vector<Entry> entries_;
};

template <typename Number>
  requires std::is_arithmetic_v<Number>
void StateRegistry::add(const std::string& name, Number& number,
                        const StateOptions& options) {
  const auto save = [&number](StateDict& state) {
    if constexpr (std::floating_point<Number>) {
      state.set_number("", number);
    } else {
      state.set_integer("", static_cast<int64_t>(number));
    }
  };
  const auto load = [&number](const StateDict& state) {
    if constexpr (std::floating_point<Number>) {
      number = static_cast<Number>(state.number(""));
    } else {
      number = static_cast<Number>(state.integer(""));
    }
  };
  add_single(name, save, load, options);
}

template <typename Part>
  requires std::is_class_v<Part>
void StateRegistry::add(const std::string& name, Part& part,
                        const StateOptions& options) {
  const auto save = [&part](StateDict& state) { part.save(state); };
  const auto load = [&part](const auto& saved) { part.load(saved); };
  if constexpr (requires { part.load(std::span<const StateDict>()); }) {
    add_entry(
        {.prefix = name + "/", .save = save, .load = load, .options = options});
  } else {
    add(name, save, load, options);
  }
}

}  // namespace levin::detail
