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

  void call(c10::function_ref<void()> body) {
    if (is_finished) {
      throw Error("this Stepper has finished; make a new one to train further");
    }
    runner.call(body);
  }

  const detail::Environment environment;
  detail::Runner runner;
  StateDict resumed_extra;
  bool is_finished = false;
};

Stepper::Stepper(Trainable& model, const Options& config,
                 const Registry& registry, std::optional<Group> group)
    : data_(std::make_unique<Data>(
          model, detail::start_up(config, registry, std::move(group),
                                  detail::Driver::kStepper))) {}

Stepper::Stepper(Stepper&& other) noexcept = default;
Stepper& Stepper::operator=(Stepper&& other) noexcept = default;
Stepper::~Stepper() = default;

Report Stepper::step(Batch batch) {
  data_->call([&] {
    data_->runner.loop().train_batch(std::move(batch), /*is_last=*/false);
  });
  return run().report();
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
  data_->call([&] { data_->runner.save(path, extra); });
}

StateDict Stepper::load(const std::filesystem::path& path) {
  StateDict extra;
  data_->call([&] { extra = data_->runner.load(path); });
  return extra;
}

const StateDict& Stepper::resumed_extra() const {
  return data_->resumed_extra;
}

}  // namespace levin
