#include <algorithm>

#include <levin/runtime/loops/fused_loop.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

constexpr int64_t kBlock = 1024;

/// With the padding, a load never looks like an earlier store to the processor,
/// which compares only the low bits of their addresses.
struct alignas(64) Register {
  std::array<float, kBlock + 80> values;
};

/// Calls visit(offset, position, length) for each stretch along the innermost
/// axis, of the `count` elements from `begin` on.
template <typename Visit>
[[gnu::always_inline]] inline void for_each_stretch(const Walk& walk,
                                                    int64_t begin,
                                                    int64_t count,
                                                    const Visit& visit) {
  const Walk::Axis inner = walk.axes.front();
  const Walk::Axis next =
      walk.axes.size() > 1 ? walk.axes[1] : Walk::Axis{1, 0};

  for (int64_t done = 0; done < count;) {
    int64_t offset = 0;
    int64_t rest = (begin + done) / inner.size;
    const int64_t rows = next.size - (rest % next.size);
    for (const Walk::Axis& axis : std::span(walk.axes).subspan(1)) {
      offset += (rest % axis.size) * axis.stride;
      rest /= axis.size;
    }

    int64_t column = (begin + done) % inner.size;
    for (int64_t row = 0; row < rows && done < count; ++row) {
      const int64_t length = std::min(inner.size - column, count - done);
      visit(offset + (row * next.stride) + (column * inner.stride), done,
            length);
      done += length;
      column = 0;
    }
  }
}

/// Stretches are often short, so this writes whole chunks where it can. What it
/// writes too much is overwritten, or lands in the register's padding.
template <typename Element>
[[gnu::always_inline]] inline void gather_as(const Walk& walk,
                                             const Element* __restrict from,
                                             int64_t begin, int64_t count,
                                             float* __restrict to) {
  constexpr int64_t kChunk = 16;
  const int64_t stride = walk.axes.front().stride;
  const auto repeat = [&](int64_t offset, int64_t position, int64_t length) {
    const auto value = static_cast<float>(from[offset]);
    for (int64_t i = 0; i < length; i += kChunk) {
      std::fill_n(to + position + i, kChunk, value);
    }
  };
  const auto copy = [&](int64_t offset, int64_t position, int64_t length) {
    int64_t i = 0;
    for (; stride == 1 && i + kChunk <= length; i += kChunk) {
      for (int64_t lane = i; lane < i + kChunk; ++lane) {
        to[position + lane] = static_cast<float>(from[offset + lane]);
      }
    }
    for (; i < length; ++i) {
      to[position + i] = static_cast<float>(from[offset + (i * stride)]);
    }
  };
  stride == 0 ? for_each_stretch(walk, begin, count, repeat)
              : for_each_stretch(walk, begin, count, copy);
}

template <typename Element>
[[gnu::always_inline]] inline void scatter_as(const Walk& walk,
                                              const float* from, int64_t begin,
                                              int64_t count, Element* to) {
  const int64_t stride = walk.axes.front().stride;
  for_each_stretch(walk, begin, count,
                   [&](int64_t offset, int64_t position, int64_t length) {
                     for (int64_t i = 0; i < length; ++i) {
                       to[offset + (i * stride)] =
                           static_cast<Element>(from[position + i]);
                     }
                   });
}

LEVIN_VECTORISED void gather(const Walk& walk, const void* from, int64_t begin,
                             int64_t count, float* to) {
  walk.is_boolean
      ? gather_as(walk, static_cast<const uint8_t*>(from), begin, count, to)
      : gather_as(walk, static_cast<const float*>(from), begin, count, to);
}

LEVIN_VECTORISED void scatter(const Walk& walk, const float* from,
                              int64_t begin, int64_t count, void* to) {
  walk.is_boolean
      ? scatter_as(walk, from, begin, count, static_cast<uint8_t*>(to))
      : scatter_as(walk, from, begin, count, static_cast<float*>(to));
}

}  // namespace

void FusedLoop::run(std::span<void* const> addresses, int64_t begin,
                    int64_t end) const {
  thread_local std::vector<Register> of_this_thread;
  if (std::ssize(of_this_thread) < register_count) {
    of_this_thread.resize(register_count);
  }
  Register* registers = of_this_thread.data();

  const auto block_at = [&](Place place) {
    return place.kind == Place::Kind::kRegister
               ? registers[place.index].values.data()
               : static_cast<float*>(addresses[place.index]) + begin;
  };
  const auto source_at = [&](Place place) -> Elements {
    switch (place.kind) {
      case Place::Kind::kNumber:
        return {&numbers[place.index], true};
      case Place::Kind::kUniform:
        return {static_cast<const float*>(addresses[place.index]), true};
      default:
        return {block_at(place), false};
    }
  };

  for (; begin < end; begin += kBlock) {
    const int64_t count = std::min(kBlock, end - begin);
    for (const auto& [kind, function, inputs, result, operand] : steps) {
      if (kind == Step::Kind::kApply) {
        apply(
            function,
            {source_at(inputs[0]), source_at(inputs[1]), source_at(inputs[2])},
            block_at(result), count);
      } else if (kind == Step::Kind::kGather) {
        gather(operands[operand], addresses[operand], begin, count,
               block_at(result));
      } else {
        scatter(operands[operand], block_at(inputs[0]), begin, count,
                addresses[operand]);
      }
    }
  }
}

}  // namespace levin::detail
