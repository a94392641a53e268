#include <levin/compile/host_calls.h>
#include <levin/support/modules.h>
#include <levin/train/run_view.h>
#include <levin/train/runner.h>
#include <levin/train/step/manual_optimization.h>

namespace levin::detail {

Stage RunView::stage() const {
  return runner_.options_.stage;
}

bool RunView::sanity_checking() const {
  return depending_on("the sanity check",
                      [this] { return runner_.cursor_.is_sanity_check; });
}

int64_t RunView::current_epoch() const {
  return depending_on("the epoch", [this] { return runner_.progress_.epoch; });
}

int64_t RunView::global_step() const {
  refuse_to_compile("asks for the global step");
  return runner_.progress_.global_step;
}

int64_t RunView::batch_index() const {
  refuse_to_compile("asks for the batch index");
  return runner_.cursor_.batch_index;
}

std::optional<int64_t> RunView::batch_count() const {
  return depending_on("the number of batches",
                      [this] { return runner_.cursor_.batch_count; });
}

int64_t RunView::dataloader_index() const {
  return depending_on("the data loader",
                      [this] { return runner_.cursor_.dataloader_index; });
}

std::optional<int64_t> RunView::max_epochs() const {
  return runner_.plan_.epochs;
}

std::optional<int64_t> RunView::estimated_stepping_batches() const {
  return runner_.plan_.steps;
}

std::optional<double> RunView::metric(std::string_view name) const {
  refuse_to_compile("asks for a logged value");
  return runner_.metrics_.find(name);
}

const Results& RunView::results() const {
  refuse_to_compile("asks for logged values");
  return runner_.metrics_.results();
}

Results RunView::progress_bar_metrics() const {
  Results values;
  for (const auto& name : runner_.log_.progress_bar_names()) {
    if (const auto value = metric(name)) {
      values.set(name, *value);
    }
  }
  return values;
}

const Report& RunView::report() const {
  refuse_to_compile("asks for the latest report");
  return runner_.reporter_.latest_report();
}

torch::nn::Module& RunView::module() const {
  return runner_.model_.as_module();
}

NamedTensors RunView::weights() const {
  return weights_of(module());
}

std::span<Optimizer> RunView::optimizers() {
  return runner_.optimizers_.all();
}

at::Device RunView::device() const {
  return runner_.environment_.placement.device;
}

const Group& RunView::group() const {
  return runner_.environment_.group;
}

const Options& RunView::config() const {
  return runner_.environment_.config.json;
}

std::filesystem::path RunView::log_dir() {
  return runner_.folder_.open_on_demand(group());
}

void RunView::log(std::string_view name, const at::Tensor& value,
                  const LogOptions& options) {
  const auto add = [this, options](const std::string& given,
                                   const at::Tensor& tensor,
                                   double /*to compare recordings*/) {
    record(given, LoggedValue::checked(given, tensor), options);
  };
  on_host({"log", Timing::kAfter}, add, std::string(name), value,
          options.weight.value_or(-1));
}

void RunView::log(std::string_view name, double value,
                  const LogOptions& options) {
  const auto add = [this, options](const std::string& given, double number,
                                   double /*to compare recordings*/) {
    record(given, {.number = number}, options);
  };
  on_host({"log", Timing::kAfter}, add, std::string(name), value,
          options.weight.value_or(-1));
}

void RunView::record(std::string_view name, const LoggedValue& value,
                     const LogOptions& options) {
  if (runner_.is_in_call() || !runner_.is_training_) {
    runner_.log_.add(name, value, options);
  } else {
    log_between_steps(name, value, options, std::nullopt);
  }
}

void RunView::log_between_steps(std::string_view name, const LoggedValue& value,
                                const LogOptions& options,
                                std::optional<int64_t> step) {
  Results row;
  if (step) {
    check_log_name(name);
    // Under the same name, the epoch's mean would stand at one of Levin's
    // steps.
    runner_.log_.add_between_steps(std::string(name) + "_epoch", value,
                                   {.on_epoch = true});
    row.set(name, value.read());
  } else {
    row = runner_.log_.add_between_steps(name, value, options);
  }
  runner_.call([&] { runner_.log_.write_row(row, step); });
}

void RunView::log_image(std::string_view name, const at::Tensor& image) {
  on_host({"log_image", Timing::kAfter},
          std::bind_front(&RunLog::write_image, &runner_.log_),
          std::string(name), image);
}

void RunView::log_histogram(std::string_view name, const at::Tensor& values) {
  on_host({"log_histogram", Timing::kAfter},
          std::bind_front(&RunLog::write_histogram, &runner_.log_),
          std::string(name), values);
}

void RunView::log_text(std::string_view name, std::string_view text) {
  on_host({"log_text", Timing::kAfter},
          std::bind_front(&RunLog::write_text, &runner_.log_),
          std::string(name), std::string(text));
}

void RunView::request_stop() {
  on_host({"request_stop", Timing::kAfter},
          [this] { runner_.control_.request_stop(); });
}

void RunView::request_checkpoint(const std::filesystem::path& path) {
  if (stage() != Stage::kFit) {
    throw Error(
        "request_checkpoint: only a fit can be saved. Use levin::save_weights");
  }
  on_host(
      {"request_checkpoint", Timing::kAfter},
      [this](const std::string& to) {
        runner_.control_.request_checkpoint(to);
      },
      path.string());
}

void RunView::recompile() {
  on_host({"recompile", Timing::kAfter},
          [this] { runner_.compiler_.invalidate("recompile()"); });
}

void RunView::resize(std::string_view name, const at::Tensor& values,
                     const at::Tensor& from) {
  runner_.resize(name, values, from);
}

void RunView::time_kernels() {
  runner_.compiler_.time_kernels();
}

std::string RunView::compile_summary() const {
  return runner_.compiler_.summary();
}

std::vector<Optimizer> RunView::optimizers_from_config() {
  return runner_.optimizers_.from_config(runner_.context_.parameters());
}

void RunView::manual_backward(const at::Tensor& loss, bool retain_graph) {
  auto* manual = dynamic_cast<ManualOptimization*>(runner_.optimization_.get());
  if (manual == nullptr) {
    throw Error(
        "manual_backward is for the training_step of a module whose "
        "automatic_optimization() is false");
  }
  manual->backward(loss, retain_graph);
}

}  // namespace levin::detail
