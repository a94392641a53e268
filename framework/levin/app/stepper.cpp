#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/app/startup.h>
#include <levin/app/stepper.h>
#include <levin/train/runner.h>

namespace levin {

struct Stepper::Data {
  Data(Trainable& model, detail::Environment made)
      : environment(std::move(made)), runner(environment, model, {}) {
    runner.call([&] {
      runner.set_up();
      resumed_extra = runner.start_fit(/*train=*/nullptr, /*validation=*/{});
    });
  }

  void check_not_finished() const {
    if (is_finished) {
      throw Error("this Stepper has finished; make a new one to train further");
    }
  }

  void call(c10::function_ref<void()> body) {
    check_not_finished();
    if (runner.is_in_call()) {
      runner.call(body);
      return;
    }

    const auto drop_saves =
        c10::make_scope_exit([this] { waiting_saves.clear(); });
    runner.call([&] {
      body();
      for (const auto& [path, extra] : std::exchange(waiting_saves, {})) {
        runner.save(path, extra);
      }
    });
  }

  /// For what would disturb the loop that is calling a hook.
  void call_from_outside(std::string_view name,
                         c10::function_ref<void()> body) {
    if (runner.is_in_call()) {
      throw Error(fmt::format(
          "Stepper::{} cannot be called from a step or a hook", name));
    }
    call(body);
  }

  const detail::Environment environment;
  detail::Runner runner;
  StateDict resumed_extra;
  bool is_finished = false;
  std::vector<std::pair<std::filesystem::path, StateDict>> waiting_saves;
};

Stepper::Stepper(Trainable& model, const Options& config,
                 const Registry& registry, std::optional<Group> group)
    : data_(std::make_unique<Data>(
          model, detail::start_up(config, registry, std::move(group),
                                  detail::Driver::kStepper))) {}

Stepper::Stepper(Stepper&& other) noexcept = default;
Stepper& Stepper::operator=(Stepper&& other) noexcept = default;
Stepper::~Stepper() = default;

void Stepper::add_callback(std::shared_ptr<Callback> callback) {
  if (!callback) {
    throw Error("add_callback: the callback is null");
  }
  data_->call_from_outside(
      "add_callback", [&] { data_->runner.add_callback(std::move(callback)); });
}

Report Stepper::step(Batch batch) {
  data_->call_from_outside("step", [&] {
    data_->runner.loop().train_batch(std::move(batch), /*is_last=*/false);
  });
  return run().report();
}

void Stepper::log(std::string_view name, double value,
                  std::optional<int64_t> step) {
  data_->check_not_finished();
  if (step && *step < 0) {
    throw Error(fmt::format("log(\"{}\"): the step is {}, expected at least 0",
                            name, *step));
  }
  // Taken now, such a name would make every step of the epoch fail.
  if (detail::StepReporter::logs(name, data_->environment.config.terms)) {
    throw Error(fmt::format(
        "log(\"{}\"): Levin logs this name itself, so choose another", name));
  }
  data_->runner.view().log_between_steps(name, {.number = value}, {}, step);
}

Results Stepper::validate(const Loader& loader) {
  Results results;
  data_->call_from_outside(
      "validate", [&] { results = data_->runner.loop().validate(&loader); });
  return results;
}

at::Tensor Stepper::predict(Batch batch) {
  at::Tensor output;
  data_->call_from_outside(
      "predict", [&] { output = data_->runner.predict(std::move(batch)); });
  return output;
}

Results Stepper::end_epoch() {
  data_->call([&] {
    data_->runner.loop().end_data();
    data_->runner.loop().close_epoch();
  });
  return run().results();
}

void Stepper::finish() {
  data_->call([&] {
    data_->is_finished = true;
    data_->runner.end_fit();
    data_->runner.tear_down();
  });
}

bool Stepper::should_stop() const {
  return data_->runner.control().should_stop();
}

int64_t Stepper::global_step() const {
  return data_->runner.progress().global_step;
}

Run& Stepper::run() {
  return data_->runner.view();
}

void Stepper::save(const std::filesystem::path& path, const StateDict& extra) {
  // In a hook, the batch is not counted yet, or the model holds its averages.
  if (data_->runner.is_in_call()) {
    data_->waiting_saves.emplace_back(path, extra);
  } else {
    data_->call([&] { data_->runner.save(path, extra); });
  }
}

StateDict Stepper::load(const std::filesystem::path& path) {
  StateDict extra;
  data_->call_from_outside("load", [&] { extra = data_->runner.load(path); });
  return extra;
}

const StateDict& Stepper::resumed_extra() const {
  return data_->resumed_extra;
}

}  // namespace levin
