#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/batch.h>
#include <levin/core/state_dict.h>
#include <levin/core/step.h>
#include <levin/plugin/run.h>

namespace levin {

/// Lightning's hooks, which callbacks and modules both have. Each is called on
/// the callbacks in list order, and then on the module.
///
/// Plugins derive from this, so it can never change. Later hooks arrive through
/// Plugin::extension.
class LEVIN_API Hooks {
 public:
  /// What a regularizer or a loss offers them under. See Extended.
  static constexpr std::string_view kId = "levin.hooks";

  virtual ~Hooks();

  virtual void setup(Run&) {}
  virtual void teardown(Run&) {}
  virtual void on_exception(Run&, const std::exception&) {}

  virtual void on_fit_start(Run&) {}
  virtual void on_fit_end(Run&) {}
  virtual void on_sanity_check_start(Run&) {}
  virtual void on_sanity_check_end(Run&) {}

  virtual void on_train_start(Run&) {}
  virtual void on_train_epoch_start(Run&) {}
  virtual void on_train_batch_start(Run&, const Batch&) {}
  virtual void on_before_zero_grad(Run&, Optimizer&);
  virtual void on_before_backward(Run&, const at::Tensor& loss);
  virtual void on_after_backward(Run&);
  virtual void on_before_optimizer_step(Run&, Optimizer&);
  virtual void on_train_batch_end(Run&, const Step&, const Batch&) {}
  virtual void on_train_epoch_end(Run&) {}
  virtual void on_train_end(Run&) {}

  virtual void on_validation_start(Run&) {}
  virtual void on_validation_epoch_start(Run&) {}
  virtual void on_validation_batch_start(Run&, const Batch&) {}
  virtual void on_validation_batch_end(Run&, const Step&, const Batch&) {}
  virtual void on_validation_epoch_end(Run&) {}
  virtual void on_validation_end(Run&) {}

  virtual void on_test_start(Run&) {}
  virtual void on_test_epoch_start(Run&) {}
  virtual void on_test_batch_start(Run&, const Batch&) {}
  virtual void on_test_batch_end(Run&, const Step&, const Batch&) {}
  virtual void on_test_epoch_end(Run&) {}
  virtual void on_test_end(Run&) {}

  virtual void on_predict_start(Run&) {}
  virtual void on_predict_epoch_start(Run&) {}
  virtual void on_predict_batch_start(Run&, const Batch&) {}
  virtual void on_predict_batch_end(Run&, const Step&, const Batch&) {}
  virtual void on_predict_epoch_end(Run&) {}
  virtual void on_predict_end(Run&) {}

  /// `extra` is one part of the checkpoint that all hooks share.
  virtual void on_save_checkpoint(Run&, StateDict& /*extra*/) {}
  virtual void on_load_checkpoint(Run&, const StateDict& /*extra*/) {}

  /// Around each regularizer and loss.
  virtual void on_term_start(Run&, std::string_view label, double weight);
  virtual void on_term_end(Run&, const TermReport&);
  virtual void on_term_exception(Run&, std::string_view /*label*/,
                                 const std::exception&) {}

  /// What a logger writes down. These are called on rank 0 alone.
  virtual void on_log(Run&, int64_t /*step*/, const Results& /*row*/) {}
  virtual void on_log_image(Run&, int64_t /*step*/, std::string_view /*name*/,
                            const at::Tensor& /*image*/) {}
  virtual void on_log_histogram(Run&, int64_t /*step*/,
                                std::string_view /*name*/,
                                const at::Tensor& /*values*/) {}
};

}  // namespace levin
