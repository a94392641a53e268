#include <algorithm>
#include <cmath>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/train/log/run_log.h>

namespace levin::detail {

Results RunLog::add_between_steps(std::string_view name,
                                  const LoggedValue& value,
                                  LogOptions options) {
  const bool is_written_now =
      options.on_step.value_or(options.on_epoch != true);
  if (is_written_now) {
    options.on_step = false;
    options.on_epoch = true;
  }
  const Scope scope(*this, {.meters = &training_meters_});
  add(name, value, options);

  Results row;
  if (is_written_now) {
    row.set(name, value.read());
  }
  return row;
}

void RunLog::add(std::string_view name, LoggedValue value,
                 const LogOptions& options) {
  if (stage_ == Stage::kPredict || target_.place == Place::kPrediction) {
    return;
  }
  const auto fail = [&](std::string_view problem) {
    throw Error(fmt::format("log(\"{}\"): {}", name, problem));
  };
  if (target_.meters == nullptr) {
    fail("no epoch is open in this hook, so the value would be lost");
  }

  const bool is_training = target_.place == Place::kTrainingBatch;
  const bool is_in_batch = target_.place != Place::kEpochHook;
  const bool on_step = options.on_step.value_or(is_training);
  const LogStyle style{
      .on_step = on_step,
      .on_epoch = options.on_epoch.value_or(!is_training || !on_step),
      .reduce = options.reduce};
  if (!style.on_step && !style.on_epoch) {
    fail("on_step and on_epoch are both false");
  }
  if (style.on_step && !is_in_batch) {
    fail("on_step only works in a step or in a batch's hooks");
  }
  if (options.weight &&
      (!std::isfinite(*options.weight) || *options.weight < 0)) {
    fail(fmt::format("the weight is {}, expected a finite number of at least 0",
                     *options.weight));
  }

  if (options.prog_bar) {
    progress_bar_names_.insert(std::string(name) + target_.meters->suffix());
  }
  target_.meters->add(
      name, std::move(value), style,
      is_in_batch ? options.weight : options.weight.value_or(1));
}

int64_t RunLog::current_step() const {
  // Between two windows, a row belongs to the one that has just ended.
  const bool is_between = stage_ == Stage::kFit &&
                          progress_.batches_in_window == 0 &&
                          target_.place != Place::kTrainingBatch;
  return std::max<int64_t>(progress_.windows - (is_between ? 1 : 0), 0);
}

void RunLog::try_to(c10::function_ref<void()> write) const {
  try {
    write();
  } catch (const WriteError& error) {
    if (!on_failure_) {
      throw;
    }
    on_failure_(error);
  }
}

void RunLog::write_row(Results row, std::optional<int64_t> step) const {
  if (!row.empty() && group_.rank() == 0) {
    row.set("epoch", static_cast<double>(progress_.epoch));
    try_to([&] {
      hooks_.call(&Hooks::on_log, step.value_or(current_step()), row);
    });
  }
}

void RunLog::write_image(std::string_view name, const at::Tensor& image) const {
  const bool is_image =
      image.defined() && image.numel() > 0 &&
      (image.dim() == 2 || (image.dim() == 3 && image.size(0) <= 4));
  if (!is_image) {
    throw Error(fmt::format(
        "log_image(\"{}\"): the image is {}, expected [H, W] or [C, H, W] with "
        "1 to 4 channels",
        name, describe(image)));
  }
  if (group_.rank() == 0 && !cursor_.is_sanity_check) {
    try_to([&] {
      hooks_.call(&Hooks::on_log_image, current_step(), name, image.detach());
    });
  }
}

void RunLog::write_histogram(std::string_view name,
                             const at::Tensor& values) const {
  if (!values.defined()) {
    throw Error(
        fmt::format("log_histogram(\"{}\"): the tensor is undefined", name));
  }
  if (group_.rank() == 0 && !cursor_.is_sanity_check) {
    try_to([&] {
      hooks_.call(&Hooks::on_log_histogram, current_step(), name,
                  values.detach());
    });
  }
}

void RunLog::write_text(std::string_view name, std::string_view text) const {
  if (group_.rank() == 0 && !cursor_.is_sanity_check) {
    try_to([&] {
      hooks_.call_on<Logger>(&Logger::on_log_text, current_step(), name, text);
    });
  }
}

void RunLog::write_table(std::string_view name,
                         const at::Tensor& values) const {
  if (group_.rank() != 0 || cursor_.is_sanity_check) {
    return;
  }
  const at::Tensor table =
      values.to(at::kCPU, at::kDouble).reshape({values.size(0), -1});
  if (values.dim() == 2) {
    write_image(name, table.div(table.max()).nan_to_num(0));
  }
  if (!folder_.is_open()) {
    return;
  }

  std::string text;
  for (const at::Tensor& row : table.contiguous().unbind()) {
    text += fmt::format(
        "{}\r\n",
        fmt::join(std::span(row.const_data_ptr<double>(), row.numel()), ","));
  }
  std::string file = fmt::format("{}-step={}.csv", name, current_step());
  std::ranges::replace(file, '/', '_');
  try_to([&] {
    const fs::path tables = folder_.open_on_demand(group_) / "tables";
    make_folders(tables);
    write_file(tables / file, text);
  });
}

}  // namespace levin::detail
