#include <levin/train/checkpoint/state_registry.h>

#include "support/testing.h"

using namespace testing;

namespace {

using levin::StateDict;
using levin::detail::LoadOrder;
using levin::detail::StateRegistry;
using levin::detail::StateScope;

struct Counter {
  void save(StateDict& state) const { state.set_integer("count", count); }
  void load(const StateDict& state) { count = state.integer("count"); }
  int64_t count = 0;
};

struct SummedCounter {
  void save(StateDict& state) const { state.set_integer("count", count); }
  void load(std::span<const StateDict> shares) {
    count = 0;
    for (const StateDict& share : shares) {
      count += share.integer("count");
    }
  }
  int64_t count = 0;
};

StateDict saved_by(const StateRegistry& registry) {
  StateDict state = registry.save_shared({});
  state.insert("", registry.gather_rank_state({}));
  return state;
}

}  // namespace

TEST_CASE("one entry saves and loads a number, or a part") {
  double rate = 0.5;
  Counter shared{.count = 2};
  Counter own{.count = 3};
  StateRegistry registry;
  registry.add("rate", rate);
  registry.add("rate_changes", shared);
  registry.add(
      "draws", own,
      {.scope = StateScope::kPerRank, .order = LoadOrder::kAfterStartHooks});

  const StateDict state = saved_by(registry);
  CHECK(state.names() == std::vector<std::string>{"ranks/0/draws/count", "rate",
                                                  "rate_changes/count",
                                                  "world_size"});

  rate = 0;
  shared = own = {};
  registry.load(state, {}, LoadOrder::kWithWeights);
  CHECK(rate == 0.5);
  CHECK(shared.count == 2);
  CHECK(own.count == 0);
  registry.load(state, {}, LoadOrder::kAfterStartHooks);
  CHECK(own.count == 3);

  CHECK_THROWS_WITH(registry.add("rate", rate), ContainsSubstring("twice"));
}

TEST_CASE("an entry that an older checkpoint lacks keeps its value") {
  StateDict older = saved_by(StateRegistry());
  older.set_integer("steps_skipped", 9);

  int64_t steps = 4;
  Counter counter{.count = 5};
  StateRegistry registry;
  registry.add("steps", steps);
  registry.add("counter", counter);
  registry.load(older, {}, LoadOrder::kWithWeights);
  CHECK(steps == 4);
  CHECK(counter.count == 5);
}

TEST_CASE("one rank takes over the shares of all that saved a sum") {
  StateDict state;
  state.set_integer("world_size", 2);
  for (const auto* name : {"sum", "own"}) {
    state.set_integer(c10::str("ranks/0/", name, "/count"), 10);
    state.set_integer(c10::str("ranks/1/", name, "/count"), 1);
  }

  SummedCounter sum;
  Counter own;
  StateRegistry registry;
  registry.add("sum", sum, {.scope = StateScope::kSummed});
  registry.add("own", own, {.scope = StateScope::kPerRank});
  registry.load(state, {}, LoadOrder::kWithWeights);
  CHECK(sum.count == 11);
  CHECK(own.count == 10);
}
