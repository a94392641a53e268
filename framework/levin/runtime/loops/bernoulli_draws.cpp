#include <algorithm>
#include <array>
#include <cmath>

#include <levin/runtime/loops/bernoulli_draws.h>
#include <levin/runtime/loops/vectorised.h>

namespace levin::detail {
namespace {

// The shifts and masks here are MT19937's parameters.
constexpr size_t kMiddleWord = 397;

inline uint32_t twisted(uint32_t word, uint32_t next, uint32_t middle) {
  const uint32_t joined = (word & 0x80000000U) | (next & 0x7fffffffU);
  return middle ^ (joined >> 1) ^ (-(joined & 1) & 0x9908b0dfU);
}

/// A word depends on none that is nearer than 227 places behind it, so whole
/// vectors can be renewed at once.
LEVIN_VECTORISED void renew(uint32_t* state) {
  constexpr size_t kWrap = kMt19937Words - kMiddleWord;
  constexpr size_t kLast = kMt19937Words - 1;
  for (size_t i = 0; i < kWrap; ++i) {
    state[i] = twisted(state[i], state[i + 1], state[i + kMiddleWord]);
  }
  for (size_t i = kWrap; i < kLast; ++i) {
    state[i] = twisted(state[i], state[i + 1], state[i - kWrap]);
  }
  state[kLast] = twisted(state[kLast], state[0], state[kLast - kWrap]);
}

LEVIN_VECTORISED void temper(const uint32_t* state, size_t count,
                             uint32_t* words) {
  for (size_t i = 0; i < count; ++i) {
    uint32_t word = state[i];
    word ^= word >> 11;
    word ^= (word << 7) & 0x9d2c5680U;
    word ^= (word << 15) & 0xefc60000U;
    words[i] = word ^ (word >> 18);
  }
}

/// Compares the halves apart, since 32-bit lanes are twice as many.
LEVIN_VECTORISED void compare(const uint32_t* words, uint64_t bound,
                              size_t count, float* draws) {
  const auto high_bound = static_cast<uint32_t>(bound >> 32);
  const auto low_bound = static_cast<uint32_t>(bound);
  for (size_t i = 0; i < count; ++i) {
    const uint32_t high = words[2 * i] & 0x1fffffU;
    const uint32_t borrow = words[(2 * i) + 1] < low_bound ? 1 : 0;
    draws[i] = high < high_bound + borrow ? 1.0F : 0.0F;
  }
}

void draw_words(Mt19937& twister, std::span<uint32_t> words) {
  while (!words.empty()) {
    if (twister.used == kMt19937Words) {
      renew(twister.state.data());
      twister.used = 0;
    }
    const size_t count = std::min(words.size(), kMt19937Words - twister.used);
    temper(&twister.state[twister.used], count, words.data());
    twister.used += count;
    words = words.subspan(count);
  }
}

}  // namespace

void draw_bernoulli(Mt19937& twister, double probability,
                    std::span<float> draws) {
  const auto bound =
      static_cast<uint64_t>(std::ceil(std::ldexp(probability, 53)));
  std::array<uint32_t, 4096> words;

  while (!draws.empty()) {
    const size_t count = std::min(draws.size(), words.size() / 2);
    draw_words(twister, std::span(words).first(2 * count));
    compare(words.data(), bound, count, draws.data());
    draws = draws.subspan(count);
  }
}

}  // namespace levin::detail
