#include <c10/core/DeviceGuard.h>

#include <levin/app/assembly.h>
#include <levin/app/stepper.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/checkpoint/resume_point.h>
#include <levin/train/loop/fit_loop.h>

namespace levin {
namespace {

using detail::Moment;

detail::Environment stepper_environment(const Options& config,
                                        const Registry& registry,
                                        std::optional<Group> group) {
  auto environment =
      detail::read_config(config, registry, detail::Driver::kStepper);
  environment.settings.handles_signals = false;
  detail::enter(environment, std::move(group));
  return environment;
}

}  // namespace

struct Stepper::Data {
  Data(Trainable& model, detail::Environment made)
      : environment(std::move(made)),
        threads({.threads = environment.settings.process.threads}),
        tuning(environment.settings.tuning),
        run(environment, model, Stage::kFit, std::nullopt) {
    act([&] { start(); });
  }

  /// The run's other settings hold only during a call: between calls, the
  /// thread is the program's.
  template <typename Body>
  void act(const Body& body) {
    const detail::ProcessSettingsGuard process(environment.settings.process);
    const c10::DeviceGuard device(environment.placement.device);
    const detail::Tuning::Scope tuned(tuning);
    const detail::RunState::Attachment attachment(run);
    detail::reporting_failure(run, std::cref(body));
  }

  void start() {
    detail::compare_ranks(run);
    detail::add_callbacks(run, {});
    const auto resume_point = detail::find_resume_point(run);
    detail::open_folders(run);
    run.set_up();

    engine = std::make_unique<detail::Engine>(run);
    checkpointer =
        std::make_unique<detail::Checkpointer>(run, *engine, nullptr, nullptr);
    if (resume_point) {
      resumed_extra = checkpointer->load(*resume_point);
    }
    detail::write_config(run);

    run.call(&Hooks::on_fit_start);
    run.log_target = {.book = &run.train_book};
    run.call(&Hooks::on_train_start);
    detail::separate_random_streams(run);
    if (resume_point) {
      checkpointer->load_random_state(*resume_point);
    }
    run.agree();
  }

  void end_window() const {
    engine->descent.step_schedulers(detail::Descent::Interval::kStep,
                                    detail::Descent::Kind::kPlateau);
    checkpointer->reach(Moment::kStepEnd);
  }

  void check_not_finished() const {
    if (is_finished) {
      throw Error("this Stepper has finished; make a new one to train further");
    }
  }

  detail::Environment environment;

  // Changing the thread count empties LibTorch's caches, so not on every step.
  detail::ProcessSettingsGuard threads;

  detail::Tuning tuning;
  detail::RunState run;
  std::unique_ptr<detail::Engine> engine;
  std::unique_ptr<detail::Checkpointer> checkpointer;
  StateDict resumed_extra;
  bool is_finished = false;
};

Stepper::Stepper(Trainable& model, const Options& config,
                 const Registry& registry, std::optional<Group> group)
    : data_(std::make_unique<Data>(
          model, stepper_environment(config, registry, std::move(group)))) {}

Stepper::Stepper(Stepper&& other) noexcept = default;
Stepper& Stepper::operator=(Stepper&& other) noexcept = default;
Stepper::~Stepper() = default;

Report Stepper::step(Batch batch) {
  data_->check_not_finished();
  data_->act([&] {
    data_->engine->open_epoch();
    data_->engine->train_batch(std::move(batch), /*is_last=*/false);
    if (data_->run.progress.batches_in_window == 0) {
      data_->end_window();
    }
  });
  return data_->run.latest_report;
}

Results Stepper::end_epoch() {
  data_->check_not_finished();
  data_->act([&] {
    const bool has_open_window = data_->run.progress.batches_in_window > 0;
    data_->engine->open_epoch();
    if (!data_->run.progress.is_data_done) {
      data_->engine->end_data();
    }
    if (has_open_window) {
      data_->end_window();
    }
    data_->engine->close_epoch();
    data_->checkpointer->reach(Moment::kEpochEnd);
  });
  return data_->run.results();
}

void Stepper::finish() {
  data_->check_not_finished();
  data_->is_finished = true;
  data_->act([&] {
    data_->checkpointer->reach(Moment::kFitEnd);
    data_->run.log_target = {};
    for (const auto hook :
         {&Hooks::on_train_end, &Hooks::on_fit_end, &Hooks::teardown}) {
      data_->run.call(hook);
    }
  });
}

bool Stepper::should_stop() const {
  return data_->run.should_stop();
}

int64_t Stepper::global_step() const {
  return data_->run.global_step();
}

Run& Stepper::run() {
  return data_->run;
}

void Stepper::save(const std::filesystem::path& path, const StateDict& extra) {
  data_->check_not_finished();
  data_->act([&] {
    data_->checkpointer->save({.write = {path}, .remove = {}}, extra);
  });
}

StateDict Stepper::load(const std::filesystem::path& path) {
  data_->check_not_finished();
  StateDict extra;
  data_->act([&] {
    const auto checkpoint = detail::read_checkpoint(path);
    extra = data_->checkpointer->load(checkpoint);
    data_->checkpointer->load_random_state(checkpoint);
    data_->run.agree();
  });
  return extra;
}

const StateDict& Stepper::resumed_extra() const {
  return data_->resumed_extra;
}

}  // namespace levin
