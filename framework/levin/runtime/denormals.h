#pragma once

namespace levin::detail {

/// Whether the calling thread treats denormal numbers as zero.
bool is_flushing_denormals();

/// Calls set(flush) here and on each OpenMP worker. The switch is a register,
/// so every thread must set its own.
void on_every_thread(int threads, bool (*set)(bool), bool flush);

}  // namespace levin::detail
