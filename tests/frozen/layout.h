// What a plugin's machine code takes from the headers: sizes, offsets, the
// values of enumerators, and types and places in virtual tables. This file is
// compiled against the first release's headers, and against today's.
#pragma once

#include <cstring>
#include <map>
#include <string>
#include <typeinfo>

#include <levin/plugin.h>
#include <levin/plugins/adversarial.h>
#include <levin/plugins/global_average_loss.h>

namespace frozen {

using Layout = std::map<std::string, std::string>;

/// In the Itanium ABI, a pointer to a member starts with its offset: in the
/// object, or for a virtual function in the virtual table.
template <typename Type, typename Class>
static std::string place_of(Type Class::* member) {
  std::ptrdiff_t offset = 0;
  std::memcpy(&offset, &member, sizeof offset);
  return std::to_string(offset) + " " + typeid(member).name();
}

#define SIZE(type) layout[#type] = std::to_string(sizeof(type))
#define VALUE(name) layout[#name] = std::to_string(static_cast<int>(name))
// NOLINTNEXTLINE(bugprone-macro-parentheses): they would spoil the pointer
#define MEMBER(name) layout[#name] = place_of(&name)
#define OVERLOAD(type, name, signature) \
  layout[#type "::" #name #signature] = place_of<signature, type>(&type::name)

// It is static, so that neither side can be linked to the other's copy.
static Layout layout_in_these_headers() {
  using namespace levin;
  Layout layout;

  SIZE(Term);
  MEMBER(Term::value);
  MEMBER(Term::metrics);

  SIZE(NamedValue);
  MEMBER(NamedValue::name);
  MEMBER(NamedValue::value);

  SIZE(Step);
  MEMBER(Step::loss);
  MEMBER(Step::output);
  MEMBER(Step::weight);
  MEMBER(Step::mask);
  MEMBER(Step::extras);

  SIZE(Network);
  MEMBER(Network::forward);
  MEMBER(Network::parameters);
  MEMBER(Network::buffers);

  SIZE(NetworkOutput);
  MEMBER(NetworkOutput::outputs);
  MEMBER(NetworkOutput::features);

  SIZE(OptionInfo);
  MEMBER(OptionInfo::name);
  MEMBER(OptionInfo::type);
  MEMBER(OptionInfo::fallback);
  MEMBER(OptionInfo::help);

  SIZE(Range);
  MEMBER(Range::low);
  MEMBER(Range::high);
  MEMBER(Range::excludes_low);
  MEMBER(Range::excludes_high);

  SIZE(Extent);
  MEMBER(Extent::level);
  MEMBER(Extent::real);
  MEMBER(Extent::dimension);

  SIZE(LogOptions);
  MEMBER(LogOptions::on_step);
  MEMBER(LogOptions::on_epoch);
  MEMBER(LogOptions::prog_bar);
  MEMBER(LogOptions::reduce);
  MEMBER(LogOptions::weight);

  SIZE(ObjectiveOptions);
  MEMBER(ObjectiveOptions::track_grad_norms);

  SIZE(levin::detail::Entry);
  MEMBER(levin::detail::Entry::create);
  MEMBER(levin::detail::Entry::option_table);
  MEMBER(levin::detail::Entry::help);

  SIZE(levin::detail::Record);
  MEMBER(levin::detail::Record::mark);
  MEMBER(levin::detail::Record::interface_major);
  MEMBER(levin::detail::Record::interface_minor);
  MEMBER(levin::detail::Record::torch_version);
  MEMBER(levin::detail::Record::kind);
  MEMBER(levin::detail::Record::cxx_library);
  MEMBER(levin::detail::Record::name);
  MEMBER(levin::detail::Record::entry_symbol);

  SIZE(Batch);
  SIZE(Context);
  SIZE(Error);
  SIZE(Group);
  SIZE(Objective);
  SIZE(Optimizer);
  SIZE(Options);
  SIZE(Report);
  SIZE(Results);
  SIZE(StateDict);
  SIZE(TermReport);
  SIZE(Regularizer);
  SIZE(Loss);
  SIZE(Metric);
  SIZE(Callback);

  VALUE(PluginKind::kRegularizer);
  VALUE(PluginKind::kLoss);
  VALUE(PluginKind::kMetric);
  VALUE(PluginKind::kCallback);
  VALUE(Reduction::kMean);
  VALUE(Reduction::kSum);
  VALUE(Reduction::kMin);
  VALUE(Reduction::kMax);
  VALUE(Stage::kFit);
  VALUE(Stage::kValidate);
  VALUE(Stage::kTest);
  VALUE(Stage::kPredict);
  VALUE(Options::Type::kAbsent);
  VALUE(Options::Type::kNull);
  VALUE(Options::Type::kBool);
  VALUE(Options::Type::kInteger);
  VALUE(Options::Type::kNumber);
  VALUE(Options::Type::kString);
  VALUE(Options::Type::kList);
  VALUE(Options::Type::kObject);

  MEMBER(Plugin::save);
  MEMBER(Plugin::load);
  MEMBER(Plugin::extension);

  MEMBER(Regularizer::prepare);
  MEMBER(Regularizer::compute);

  MEMBER(Loss::prepare);
  MEMBER(Loss::update);
  MEMBER(Loss::sit_out);
  MEMBER(Loss::compute);

  MEMBER(Metric::update);
  OVERLOAD(Metric, compute, at::Tensor(Group&));
  MEMBER(Metric::reset);
  MEMBER(Metric::forward);

  MEMBER(Hooks::setup);
  MEMBER(Hooks::teardown);
  MEMBER(Hooks::on_exception);
  MEMBER(Hooks::on_fit_start);
  MEMBER(Hooks::on_fit_end);
  MEMBER(Hooks::on_sanity_check_start);
  MEMBER(Hooks::on_sanity_check_end);
  MEMBER(Hooks::on_train_start);
  MEMBER(Hooks::on_train_epoch_start);
  MEMBER(Hooks::on_train_batch_start);
  MEMBER(Hooks::on_before_zero_grad);
  MEMBER(Hooks::on_before_backward);
  MEMBER(Hooks::on_after_backward);
  MEMBER(Hooks::on_before_optimizer_step);
  MEMBER(Hooks::on_train_batch_end);
  MEMBER(Hooks::on_train_epoch_end);
  MEMBER(Hooks::on_train_end);
  MEMBER(Hooks::on_validation_start);
  MEMBER(Hooks::on_validation_epoch_start);
  MEMBER(Hooks::on_validation_batch_start);
  MEMBER(Hooks::on_validation_batch_end);
  MEMBER(Hooks::on_validation_epoch_end);
  MEMBER(Hooks::on_validation_end);
  MEMBER(Hooks::on_test_start);
  MEMBER(Hooks::on_test_epoch_start);
  MEMBER(Hooks::on_test_batch_start);
  MEMBER(Hooks::on_test_batch_end);
  MEMBER(Hooks::on_test_epoch_end);
  MEMBER(Hooks::on_test_end);
  MEMBER(Hooks::on_predict_start);
  MEMBER(Hooks::on_predict_epoch_start);
  MEMBER(Hooks::on_predict_batch_start);
  MEMBER(Hooks::on_predict_batch_end);
  MEMBER(Hooks::on_predict_epoch_end);
  MEMBER(Hooks::on_predict_end);
  MEMBER(Hooks::on_save_checkpoint);
  MEMBER(Hooks::on_load_checkpoint);
  MEMBER(Hooks::on_term_start);
  MEMBER(Hooks::on_term_end);
  MEMBER(Hooks::on_term_exception);
  MEMBER(Hooks::on_log);
  MEMBER(Hooks::on_log_image);
  MEMBER(Hooks::on_log_histogram);

  MEMBER(Run::stage);
  MEMBER(Run::sanity_checking);
  MEMBER(Run::current_epoch);
  MEMBER(Run::global_step);
  MEMBER(Run::batch_index);
  MEMBER(Run::batch_count);
  MEMBER(Run::dataloader_index);
  MEMBER(Run::max_epochs);
  MEMBER(Run::estimated_stepping_batches);
  MEMBER(Run::metric);
  MEMBER(Run::results);
  MEMBER(Run::progress_bar_metrics);
  MEMBER(Run::report);
  MEMBER(Run::module);
  MEMBER(Run::weights);
  MEMBER(Run::optimizers);
  MEMBER(Run::device);
  MEMBER(Run::group);
  MEMBER(Run::config);
  MEMBER(Run::log_dir);
  OVERLOAD(Run, log,
           void(std::string_view, const at::Tensor&, const LogOptions&));
  OVERLOAD(Run, log, void(std::string_view, double, const LogOptions&));
  MEMBER(Run::log_image);
  MEMBER(Run::log_histogram);
  MEMBER(Run::request_stop);
  MEMBER(Run::request_checkpoint);

  MEMBER(AdversarialLoss::train_adv);
  MEMBER(AdversarialLoss::forward);
  MEMBER(AdversarialLoss::set_criterion);
  MEMBER(AdversarialLoss::adversary);
  MEMBER(AdversarialLoss::optimizer);

  OVERLOAD(GlobalAverageLoss, update, void(const at::Tensor&, int64_t));
  OVERLOAD(GlobalAverageLoss, forward, at::Tensor(const at::Tensor&, int64_t));
  OVERLOAD(GlobalAverageLoss, compute, at::Tensor());
  MEMBER(GlobalAverageLoss::set_process_group);
  return layout;
}

#undef SIZE
#undef VALUE
#undef MEMBER
#undef OVERLOAD

}  // namespace frozen
