// Readers for the trainer's values that are more than a number or a flag.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <levin/compile/compiler.h>
#include <levin/core/options.h>
#include <levin/runtime/precision.h>

namespace levin::detail {

/// A number of batches, or a fraction of a loader's. As in Lightning, 1 is one
/// batch and 1.0 is all of them.
struct BatchCount {
  std::optional<int64_t> count;
  double fraction = 1;
  Options place;

  bool is_zero() const { return count ? *count == 0 : fraction == 0; }
  bool is_all() const { return !count && fraction == 1; }

  /// How many batches to take from a loader that has `size`. The result is
  /// empty if the loop should run until the loader ends.
  std::optional<int64_t> limit(std::optional<int64_t> size) const;
};

BatchCount read_batch_count(const Options& trainer, std::string_view key,
                            double fallback);

/// Empty if the value is absent, null or -1.
std::optional<int64_t> read_limit(const Options& value);

/// Seconds, written as a number or as "DD:HH:MM:SS".
std::optional<double> read_duration(const Options& value);

/// Empty if the value is null. The default is 1.
std::optional<int64_t> read_period(const Options& trainer,
                                   std::string_view key);

/// A count, for which true stands for 1. The default is false, which is 0.
int64_t read_count_or_flag(const Options& trainer, std::string_view key);

/// The value of "resume". With neither member set, the run starts afresh.
struct Resume {
  bool from_newest = false;
  std::optional<std::filesystem::path> path{};
};

Resume read_resume(const Options& value);

/// An entry for each logger to use: its name, or an object with its options.
std::vector<Options> read_loggers(const Options& trainer, std::string_view key,
                                  bool by_default);

/// The value of "devices".
struct Devices {
  /// How many processes to run. Empty stands for one on each GPU.
  std::optional<int> count{};

  /// The GPU of each process, if the value is a list.
  std::vector<int> indices{};
};

Devices read_devices(const Options& trainer, std::string_view key);

CompileMode read_compile_mode(const Options& trainer, std::string_view key);

Precision read_precision(const Options& trainer, std::string_view key);

}  // namespace levin::detail
