// The field numbers are those of TensorBoard's event.proto, summary.proto and
// tensor.proto, and of its hparams plugin.
#include <bit>
#include <chrono>

#include <ATen/ops/bincount.h>
#include <ATen/ops/linspace.h>
#include <boost/crc.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/tensors.h>
#include <levin/data/image.h>
#include <levin/io/json.h>
#include <levin/io/protobuf.h>
#include <levin/io/tf_event.h>
#include <levin/operators.h>

namespace levin::detail {
namespace {

/// CRC-32C, rotated and offset as the record format asks.
std::string masked_crc(std::string_view bytes) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> crc;
  crc.process_bytes(bytes.data(), bytes.size());
  return raw_bytes<uint32_t>(std::rotr<uint32_t>(crc.checksum(), 15) +
                             0xA282EAD8);
}

std::string event_record(int64_t step, const std::string& payload) {
  const std::chrono::duration<double> now =
      std::chrono::system_clock::now().time_since_epoch();
  const auto event =
      double_field(1, now.count()) + integer_field(2, step) + payload;
  const auto length = raw_bytes<uint64_t>(event.size());
  return length + masked_crc(length) + event + masked_crc(event);
}

std::string summary_value(std::string_view tag, const std::string& contents) {
  return bytes_field(1, bytes_field(1, tag) + contents);
}

std::string summary_record(int64_t step, const std::string& values) {
  return event_record(step, bytes_field(5, values));
}

/// Entries of a map from name to google.protobuf.Value.
std::string hyperparameter_entries(const std::string& path,
                                   const Options& value) {
  const auto entry = [&](const std::string& contents) {
    return bytes_field(1, bytes_field(1, path) + bytes_field(2, contents));
  };

  std::string entries;
  switch (value.type()) {
    case Options::Type::kObject:
      for (const auto& key : value.keys()) {
        entries += hyperparameter_entries(
            fmt::format("{}{}{}", path, path.empty() ? "" : ".", key),
            value[key]);
      }
      return entries;
    case Options::Type::kList:
      for (size_t index = 0; const auto& item : value.items()) {
        entries +=
            hyperparameter_entries(fmt::format("{}[{}]", path, index++), item);
      }
      return entries;
    case Options::Type::kInteger:
    case Options::Type::kNumber:
      return entry(double_field(2, value.as<double>()));
    case Options::Type::kString:
      return entry(bytes_field(3, value.as<std::string>()));
    case Options::Type::kBool:
      return entry(integer_field(4, value.as<bool>() ? 1 : 0));
    default:
      return entries;
  }
}

/// TensorBoard cannot decode anything else. Bad bytes become U+FFFD.
std::string as_valid_utf8(std::string_view text) {
  return Json::parse(one_line_json(text)).get<std::string>();
}

/// TensorBoard takes a text for Markdown, or for HTML if Markdown is switched
/// off. A <pre> block on a single line means the same to both.
std::string preformatted(std::string_view text) {
  constexpr std::string_view kEscaped = "&<>\t\n\r";
  std::string html = "<pre><code>";
  for (const char letter : as_valid_utf8(text)) {
    if (kEscaped.find(letter) != std::string_view::npos) {
      html += fmt::format("&#{};", static_cast<int>(letter));
    } else if (static_cast<unsigned char>(letter) < ' ') {
      html += "\uFFFD";  // HTML has no other control characters
    } else {
      html += letter;
    }
  }
  return html + "</code></pre>";
}

}  // namespace

std::string file_version_record() {
  return event_record(0, bytes_field(3, "brain.Event:2"));
}

std::string scalars_record(int64_t step, const Results& values) {
  std::string summary;
  for (const auto& [name, value] : values) {
    summary += summary_value(name, float_field(2, value));
  }
  return summary_record(step, summary);
}

std::string image_record(int64_t step, std::string_view tag,
                         const at::Tensor& image) {
  const auto contents = integer_field(1, image.size(-2)) +
                        integer_field(2, image.size(-1)) +
                        integer_field(3, image.dim() == 2 ? 1 : image.size(0)) +
                        bytes_field(4, encode_png(image));
  return summary_record(step, summary_value(tag, bytes_field(4, contents)));
}

std::string text_record(int64_t step, std::string_view tag,
                        std::string_view text) {
  constexpr int64_t kStringType = 7;
  const auto scalar = integer_field(1, kStringType) + bytes_field(2, "") +
                      bytes_field(8, preformatted(text));
  const auto metadata = bytes_field(1, bytes_field(1, "text"));
  return summary_record(
      step, summary_value(as_valid_utf8(tag) + "/text_summary",
                          bytes_field(9, metadata) + bytes_field(8, scalar)));
}

std::string histogram_record(int64_t step, std::string_view tag,
                             const at::Tensor& values) {
  constexpr int64_t kBuckets = 30;
  auto data = values.flatten().to(at::kCPU, at::kDouble);
  data = data.masked_select(data.isfinite());
  if (data.numel() == 0) {
    return "";
  }

  const double low = value_of(data.min());
  const double high = value_of(data.max());
  const double width = high > low ? (high - low) / kBuckets : 1;
  const auto buckets =
      ((data - low) / width).nan_to_num().clamp(0, kBuckets - 1).to(at::kLong);
  const auto right_edges =
      at::linspace(low, high, kBuckets + 1, at::kDouble).slice(0, 1);

  const auto contents =
      double_field(1, low) + double_field(2, high) +
      double_field(3, static_cast<double>(data.numel())) +
      double_field(4, value_of(data.sum())) +
      double_field(5, value_of(data.square().sum())) +
      bytes_field(6, bytes_of(right_edges)) +
      bytes_field(
          7, bytes_of(at::bincount(buckets, {}, kBuckets).to(at::kDouble)));
  return summary_record(step, summary_value(tag, bytes_field(5, contents)));
}

std::string hyperparameters_record(const Options& config) {
  // Going through JSON brings in the defaults that were taken.
  const auto start_info =
      hyperparameter_entries("", Options::parse(config.to_json()));
  const auto plugin_data =
      bytes_field(1, "hparams") + bytes_field(2, bytes_field(3, start_info));
  return summary_record(
      0, summary_value("_hparams_/session_start_info",
                       bytes_field(9, bytes_field(1, plugin_data))));
}

}  // namespace levin::detail
