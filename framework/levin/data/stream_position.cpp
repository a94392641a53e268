#include <levin/data/stream_position.h>

namespace levin::detail {

StreamPosition::Mark StreamPosition::open(const Pass& pass) {
  // Another number of ranks would divide the stream in another way.
  if (++streams_in_pass_ > 1 || epoch_ != pass.epoch ||
      world_size_ != pass.world_size || mark_.batches > pass.first_batch) {
    mark_ = {};
  }
  epoch_ = pass.epoch;
  world_size_ = pass.world_size;
  return mark_;
}

void StreamPosition::save(StateDict& state) const {
  if (streams_in_pass_ <= 1 && !mark_.notes.empty()) {
    state.set_integer("epoch", epoch_);
    state.set_integer("world_size", world_size_);
    state.set_integer("batches", mark_.batches);
    state.insert("notes/", mark_.notes);
  }
}

void StreamPosition::load(const StateDict& state) {
  epoch_ = state.integer("epoch");
  world_size_ = state.integer("world_size");
  mark_ = {.batches = state.integer("batches"), .notes = state.under("notes/")};
}

}  // namespace levin::detail
