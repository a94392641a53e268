#pragma once

#include <cstdint>

namespace levin {

/// Which of the Trainer's four calls is running.
enum class Stage : uint8_t { kFit, kValidate, kTest, kPredict };

}  // namespace levin
