// The public face of TermPipeline, for plugins and hand-written loops.
#include <levin/objective/term_pipeline.h>
#include <levin/plugin/context_data.h>
#include <levin/plugin/objective.h>

namespace levin {

struct Objective::Data {
  detail::TermPipeline terms;
};

Objective::Objective(const Options& config, const Context& context,
                     const ObjectiveOptions& options)
    : data_(std::make_unique<Data>(Data{
          .terms = {detail::read_terms(config, *context.data().host->catalog),
                    context, options, nullptr}})) {}

Objective::Objective(Objective&& other) noexcept = default;
Objective& Objective::operator=(Objective&& other) noexcept = default;
Objective::~Objective() = default;

bool Objective::empty() const {
  return data_->terms.empty();
}

void Objective::prepare(Batch& batch) {
  data_->terms.prepare(batch);
}

Report Objective::compute(const Batch& batch, const Step& step) {
  return data_->terms.compute(batch, step);
}

void Objective::sit_out() {
  data_->terms.sit_out();
}

void Objective::save(StateDict& state) const {
  data_->terms.save(state);
}

void Objective::load(const StateDict& state) {
  data_->terms.load(state);
}

}  // namespace levin
