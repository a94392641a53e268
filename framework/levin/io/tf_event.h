// The records of a TensorBoard event file, each ready to append.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include <levin/core/options.h>
#include <levin/core/results.h>

namespace levin::detail {

std::string file_version_record();
std::string scalars_record(int64_t step, const Results& values);
std::string image_record(int64_t step, std::string_view tag,
                         const at::Tensor& image);

/// TensorBoard shows the text as it is, under TAG/text_summary as for PyTorch.
std::string text_record(int64_t step, std::string_view tag,
                        std::string_view text);

/// Values that are not finite are left out.
std::string histogram_record(int64_t step, std::string_view tag,
                             const at::Tensor& values);

/// Every value in the config, under its dotted path.
std::string hyperparameters_record(const Options& config);

}  // namespace levin::detail
