#pragma once

#include <levin/core/state_dict.h>
#include <levin/data/loader.h>

namespace levin::detail {

/// How far this rank's training stream has come, as a part of a checkpoint.
class StreamPosition {
 public:
  struct Mark {
    int64_t batches = 0;

    /// What the source had noted after that many batches.
    StateDict notes{};
  };

  void begin_pass() { streams_in_pass_ = 0; }

  /// The latest mark at or before the pass's first batch, or else the start.
  Mark open(const Pass& pass);
  void set(const Mark& mark) { mark_ = mark; }

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  Mark mark_;
  int64_t epoch_ = 0;
  int64_t world_size_ = 0;

  /// A loader of the user's may open several streams with one Pass. Nothing
  /// tells their marks apart, so all of them are replayed.
  int streams_in_pass_ = 0;
};

}  // namespace levin::detail
