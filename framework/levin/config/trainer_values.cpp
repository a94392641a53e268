#include <algorithm>
#include <array>
#include <charconv>

#include <fmt/format.h>

#include <levin/config/trainer_values.h>
#include <levin/support/choose.h>
#include <levin/support/text.h>

namespace levin::detail {

BatchCount read_batch_count(const Options& trainer, std::string_view key,
                            double fallback) {
  const Options value = trainer[key];
  const double number = trainer.get(key, fallback, Range::at_least(0));
  if (value.type() == Options::Type::kInteger || number > 1) {
    return {.count = value.as<int64_t>(), .place = value};
  }
  return {.count = std::nullopt, .fraction = number, .place = value};
}

std::optional<int64_t> BatchCount::limit(std::optional<int64_t> size) const {
  if (count) {
    return std::min(*count, size.value_or(*count));
  }
  if (is_all() || is_zero()) {
    return is_all() ? size : 0;
  }
  if (!size) {
    place.fail(
        fmt::format("is the fraction {}, but the loader has no length. Give a "
                    "number of batches",
                    fraction));
  }

  const auto batches =
      static_cast<int64_t>(static_cast<double>(*size) * fraction);
  if (batches == 0) {
    place.fail(fmt::format("{} of {} batches is less than one batch", fraction,
                           *size));
  }
  return batches;
}

std::optional<int64_t> read_limit(const Options& value) {
  const int64_t limit =
      value.has_value() ? value.as<int64_t>(Range::at_least(-1)) : -1;
  return limit == -1 ? std::nullopt : std::optional(limit);
}

std::optional<double> read_duration(const Options& value) {
  if (!value.has_value()) {
    return std::nullopt;
  }
  if (value.type() != Options::Type::kString) {
    return value.as<double>(Range::at_least(0));
  }

  const auto text = value.as<std::string>() + ":";
  const char* next = text.data();
  const char* end = text.data() + text.size();
  double seconds = 0;
  for (const double unit : {86400, 3600, 60, 1}) {
    uint32_t amount = 0;
    const auto result = std::from_chars(next, end, amount);
    if (result.ec != std::errc() || *result.ptr != ':' ||
        (unit == 1 && result.ptr + 1 != end)) {
      value.fail(fmt::format(R"(expected seconds or "DD:HH:MM:SS", found "{}")",
                             abridged(value.as<std::string>())));
    }
    seconds += unit * amount;
    next = result.ptr + 1;
  }
  return seconds;
}

std::optional<int64_t> read_period(const Options& trainer,
                                   std::string_view key) {
  if (trainer[key].type() == Options::Type::kNull) {
    return std::nullopt;
  }
  return trainer.get<int64_t>(key, 1, Range::at_least(1));
}

int64_t read_count_or_flag(const Options& trainer, std::string_view key) {
  if (trainer[key].type() == Options::Type::kInteger) {
    return trainer[key].as<int64_t>(Range::at_least(0));
  }
  return trainer.get(key, false) ? 1 : 0;
}

Resume read_resume(const Options& value) {
  if (!value.has_value()) {
    return {};
  }
  if (value.as<std::string>() == "auto") {
    return {.from_newest = true};
  }
  return {.path = value.as<std::filesystem::path>()};
}

std::vector<Options> read_loggers(const Options& trainer, std::string_view key,
                                  bool by_default) {
  using Type = Options::Type;
  const Options logger = trainer[key];
  if (logger.type() == Type::kList) {
    return logger.items();
  }
  if (logger.type() == Type::kString || logger.type() == Type::kObject) {
    return {logger};
  }
  return trainer.get(key, by_default)
             ? Options::parse(R"(["csv", "tensorboard"])").items()
             : std::vector<Options>();
}

Devices read_devices(const Options& trainer, std::string_view key) {
  constexpr int kMost = 1024;
  const Options value = trainer[key];
  if (value.type() == Options::Type::kString) {
    trainer.choice(key, {"auto"});
    return {};
  }
  if (value.type() != Options::Type::kList) {
    const int count = trainer.get(key, 1, Range::between(-1, kMost));
    if (count == 0) {
      value.fail(R"(expected a number of processes, -1 or "auto", found 0)");
    }
    return count == -1 ? Devices() : Devices{.count = count};
  }

  std::vector<int> indices;
  for (const Options& item : value.items()) {
    const int index = item.as<int>(Range::between(0, kMost - 1));
    if (std::ranges::count(indices, index) > 0) {
      item.fail(fmt::format("GPU {} is in the list twice", index));
    }
    indices.push_back(index);
  }
  if (indices.empty()) {
    value.fail("expected the index of at least one GPU, found an empty list");
  }
  return {.count = static_cast<int>(indices.size()), .indices = indices};
}

CompileMode read_compile_mode(const Options& trainer, std::string_view key) {
  const Options value = trainer[key];
  if (value.type() != Options::Type::kString) {
    return trainer.get(key, false) ? CompileMode::kOn : CompileMode::kOff;
  }
  if (const auto text = value.as<std::string>(); text != "strict") {
    value.fail(fmt::format(R"(expected true, false or "strict", found "{}")",
                           abridged(text)));
  }
  return CompileMode::kStrict;
}

Precision read_precision(const Options& trainer, std::string_view key) {
  struct Row {
    std::string_view name;
    Precision precision;
  };
  static constexpr auto kPrecisions = std::to_array<Row>({
      {"32-true", {}},
      {"64-true", {.storage_type = at::kDouble}},
      {"bf16-mixed", {.autocast_type = at::kBFloat16}},
      {"16-mixed", {.autocast_type = at::kHalf}},
  });
  return choose_row(trainer, key, kPrecisions).precision;
}

}  // namespace levin::detail
