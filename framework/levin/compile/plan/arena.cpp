#include <map>

#include <ATen/ceil_div.h>

#include <levin/compile/plan/passes.h>

namespace levin::detail::compile {
namespace {

constexpr size_t kLargestInArena = size_t{128} << 10;

/// The extra line keeps buffers of equal size out of each other's cache sets.
size_t room_for(const Buffer& buffer) {
  constexpr size_t kLine = 64;
  return at::round_up(buffer.bytes, kLine) + kLine;
}

/// By buffer, the last instruction that uses it. It is null unless the buffer
/// belongs in the arena.
std::vector<const Instruction*> last_users(const Tape& tape) {
  std::vector<const Instruction*> users(tape.buffers.size());
  std::vector<bool> needs_storage(tape.buffers.size());
  for (const Instruction& instruction : tape.instructions) {
    for (const auto& ids :
         {tape.inputs_of(instruction), tape.results_of(instruction)}) {
      for (const BufferId id : ids) {
        const Buffer& buffer = tape.buffers[id];
        needs_storage[id] = needs_storage[id] ||
                            !std::holds_alternative<Kernel>(instruction) ||
                            buffer.kind != Buffer::Kind::kTemporary ||
                            buffer.bytes > kLargestInArena;
        users[id] = needs_storage[id] ? nullptr : &instruction;
      }
    }
  }
  return users;
}

}  // namespace

// The place that was given up last is taken first, since it is still in the
// processor's cache.
void lay_out_arena(Tape& tape) {
  std::vector<const Instruction*> users = last_users(tape);
  std::map<size_t, std::vector<size_t>> vacant;  // by size

  for (const Instruction& instruction : tape.instructions) {
    const std::vector<BufferId> used = tape.inputs_of(instruction);
    for (const BufferId id : used) {
      Buffer& buffer = tape.buffers[id];
      if (users[id] == nullptr || buffer.arena_offset) {
        continue;
      }
      std::vector<size_t>& places = vacant[room_for(buffer)];
      if (places.empty()) {
        places.push_back(tape.arena_bytes);
        tape.arena_bytes += room_for(buffer);
      }
      buffer.arena_offset = places.back();
      places.pop_back();
    }

    for (const BufferId id : used) {
      if (users[id] == &instruction) {
        users[id] = nullptr;
        const Buffer& buffer = tape.buffers[id];
        vacant[room_for(buffer)].push_back(*buffer.arena_offset);
      }
    }
  }
}

}  // namespace levin::detail::compile
