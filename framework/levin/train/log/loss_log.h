#pragma once

#include <string_view>

#include <levin/plugin/report.h>
#include <levin/train/log/meter_set.h>

namespace levin::detail {

/// Logs a loss that includes the report's supervised losses. Each of those is
/// weighted by its own count, and `rest`, which may be undefined, by `weight`.
void log_with_supervised(MeterSet& meters, std::string_view name,
                         const at::Tensor& rest, const Report& report,
                         const LogStyle& style, double weight);

}  // namespace levin::detail
