#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include <levin/config/trainer_config.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

using Type = Options::Type;

constexpr auto kFromZero = Range::at_least(0);
constexpr auto kFromOne = Range::at_least(1);

/// -1, like null, means that there is no limit.
std::optional<int64_t> read_limit(const Options& trainer,
                                  std::string_view key) {
  const auto limit = trainer.find<int64_t>(key, Range::at_least(-1));
  return limit == -1 ? std::nullopt : limit;
}

std::vector<std::string> read_loggers(const Options& trainer, bool by_default) {
  Names all = {"csv", "tensorboard"};
  const Options logger = trainer["logger"];
  if (logger.type() != Type::kString && logger.type() != Type::kList) {
    return trainer.get("logger", by_default) ? all : Names();
  }

  Names chosen;
  for (const auto& entry :
       logger.type() == Type::kList ? logger.items() : std::vector{logger}) {
    const auto name = entry.as<std::string>();
    if (std::ranges::count(all, name) == 0) {
      entry.fail(no_such("logger", name, all));
    }
    if (std::ranges::count(chosen, name) == 0) {
      chosen.push_back(name);
    }
  }
  return chosen;
}

void read_stopping(const Options& trainer, Settings& settings) {
  settings.max_epochs = read_limit(trainer, "max_epochs");
  settings.max_steps = read_limit(trainer, "max_steps");
  settings.max_seconds = read_duration(trainer["max_time"]);
  settings.min_epochs =
      trainer.find<int64_t>("min_epochs", kFromZero).value_or(0);
  settings.min_steps =
      trainer.find<int64_t>("min_steps", kFromZero).value_or(0);
  settings.handles_signals = trainer.get("handle_signals", true);
}

void read_batches(const Options& trainer, Settings& settings) {
  settings.train_limit = BatchCount::read(trainer, "limit_train_batches", 1);
  settings.val_limit = BatchCount::read(trainer, "limit_val_batches", 1);
  settings.test_limit = BatchCount::read(trainer, "limit_test_batches", 1);
  settings.predict_limit =
      BatchCount::read(trainer, "limit_predict_batches", 1);
  settings.sanity_batches =
      trainer.get<int64_t>("num_sanity_val_steps", 2, Range::at_least(-1));

  settings.val_interval = BatchCount::read(trainer, "val_check_interval", 1);
  if (settings.val_interval.is_zero()) {
    trainer["val_check_interval"].fail("expected a number above 0, found 0");
  }
  if (trainer["check_val_every_n_epoch"].type() != Type::kNull) {
    settings.val_every_n_epochs =
        trainer.get<int64_t>("check_val_every_n_epoch", 1, kFromOne);
  } else if (!settings.val_interval.count) {
    trainer["check_val_every_n_epoch"].fail(
        "can only be null when val_check_interval is a number of batches");
  }

  if (const auto overfit = BatchCount::read(trainer, "overfit_batches", 0);
      !overfit.is_zero()) {
    settings.train_limit = settings.val_limit = overfit;
    settings.shuffles = false;
  }
}

void read_output(const Options& trainer, bool by_default, Settings& settings) {
  settings.root_dir = std::filesystem::absolute(
      trainer.get<std::filesystem::path>("default_root_dir", "levin_logs"));
  settings.resumes_newest = trainer.find<std::string>("resume") == "auto";
  if (!settings.resumes_newest) {
    settings.resume_path = trainer.find<std::filesystem::path>("resume");
  }
  settings.log_every_n_steps =
      trainer.get<int64_t>("log_every_n_steps", 50, kFromZero);
  settings.loggers = read_loggers(trainer, by_default);
  settings.saves_checkpoints = trainer.get("enable_checkpointing", by_default);
  settings.shows_progress = trainer.get("enable_progress_bar", by_default);
  settings.shows_summary = trainer.get("enable_model_summary", by_default);
}

void apply_dev_run(const Options& trainer, Settings& settings) {
  const Options value = trainer["fast_dev_run"];
  const int64_t batches =
      value.type() == Type::kInteger
          ? value.as<int64_t>(kFromZero)
          : static_cast<int64_t>(trainer.get("fast_dev_run", false));
  if (batches == 0) {
    return;
  }

  const BatchCount limit{.count = batches, .place = value};
  settings.train_limit = settings.val_limit = limit;
  settings.test_limit = settings.predict_limit = limit;
  settings.val_interval = {};
  settings.val_every_n_epochs = settings.max_epochs = 1;
  settings.max_steps.reset();
  settings.max_seconds.reset();
  settings.sanity_batches = 0;

  settings.is_dev_run = true;
  settings.loggers.clear();
  settings.saves_checkpoints = settings.resumes_newest = false;
  settings.resume_path.reset();
}

}  // namespace

BatchCount BatchCount::read(const Options& trainer, std::string_view key,
                            double fallback) {
  const Options value = trainer[key];
  const double number = trainer.get(key, fallback, kFromZero);
  if (value.type() == Type::kInteger || number > 1) {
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

Settings Settings::from(const Options& trainer, Driver driver) {
  Settings settings;
  read_stopping(trainer, settings);
  read_batches(trainer, settings);
  read_output(trainer, driver == Driver::kTrainer, settings);

  settings.accumulate_grad_batches =
      trainer.get<int64_t>("accumulate_grad_batches", 1, kFromOne);
  settings.gradient_clip =
      trainer.find<double>("gradient_clip_val", kFromZero).value_or(0);
  settings.clips_by_norm =
      trainer.choice("gradient_clip_algorithm", {"norm", "value"}) == "norm";
  settings.checks_finite = trainer.get("check_finite", true);
  settings.tracks_grad_norms = trainer.get("track_grad_norms", false);
  settings.tuning = TuningOptions::from(trainer);
  settings.process = ProcessSettings::from(trainer);

  apply_dev_run(trainer, settings);
  return settings;
}

std::optional<double> read_duration(const Options& value) {
  if (!value.has_value()) {
    return std::nullopt;
  }
  if (value.type() != Type::kString) {
    return value.as<double>(kFromZero);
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

}  // namespace levin::detail
