// Bernoulli draws from a Mersenne Mt19937 (MT19937), many at a time.
#pragma once

#include <cstdint>
#include <span>

namespace levin::detail {

constexpr size_t kMt19937Words = 624;

struct Mt19937 {
  std::span<uint32_t, kMt19937Words> state;
  size_t used;  // how many of the state's words have been given out
};

/// Fills `draws` with 1 at `probability`, and else with 0. Each takes two words
/// as the 53 bits of a fraction, as LibTorch's draws do.
void draw_bernoulli(Mt19937& twister, double probability,
                    std::span<float> draws);

}  // namespace levin::detail
