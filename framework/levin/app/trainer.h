#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <levin/app/lr_finder.h>
#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/core/results.h>
#include <levin/data/data_module.h>
#include <levin/loader/registry.h>
#include <levin/train/trainable.h>

namespace levin {

/// Several loaders to evaluate on: trainer.fit(model, train, {easy, hard}).
using Loaders = std::vector<std::reference_wrapper<const Loader>>;

/// Runs a module's loops as a config describes them.
class LEVIN_API Trainer {
 public:
  /// Checks the config, joins the other processes and seeds LibTorch. Construct
  /// it before the model, so that the seed decides the initial weights.
  explicit Trainer(const Options& config = {}, const Registry& registry = {},
                   std::optional<Group> group = std::nullopt);
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  /// Adds a callback of the program's own, after those in the config. Its state
  /// is saved under the name of its class.
  void add_callback(std::shared_ptr<Callback> callback);

  /// Each call is a run of its own, unless trainer.resume makes it go on from
  /// a checkpoint. It gives the latest epoch value of each logged name.
  Results fit(Trainable& model, const Loader& train);
  Results fit(Trainable& model, const Loader& train, const Loader& val);
  Results fit(Trainable& model, const Loader& train, const Loaders& val);
  Results fit(Trainable& model, DataModule& data);

  /// These judge the model as it is. To load a checkpoint first, call
  /// restore().
  Results validate(Trainable& model, const Loader& val);
  Results validate(Trainable& model, const Loaders& val);
  Results validate(Trainable& model, DataModule& data);

  Results test(Trainable& model, const Loader& test);
  Results test(Trainable& model, const Loaders& test);
  Results test(Trainable& model, DataModule& data);

  /// Step::output for each sample, once and in the data's order, on the CPU.
  at::Tensor predict(Trainable& model, const Loader& loader);
  at::Tensor predict(Trainable& model, DataModule& data);

  /// Trains for a short while at a growing learning rate, and notes the loss at
  /// each. It writes nothing, and puts the weights back afterwards.
  LrFinderResult find_lr(Trainable& model, const Loader& train,
                         const LrFinderOptions& options = {});
  LrFinderResult find_lr(Trainable& model, DataModule& data,
                         const LrFinderOptions& options = {});

  /// Loads a checkpoint for validate, test and predict: the weights, and the
  /// state of hooks, such as an average of the weights. Without a path it takes
  /// trainer.resume, or else the newest under default_root_dir or a dirpath.
  void restore(Trainable& model,
               const std::optional<std::filesystem::path>& checkpoint = {});

  /// The config, which remembers the defaults that have been taken.
  const Options& config() const;
  const Group& group() const;

  /// The device that this process trains on. It is LibTorch's current device
  /// only during a call, so name it for tensors that you make outside of one.
  at::Device device() const;

  /// The folder of the latest run, and the best checkpoint of the latest fit.
  std::optional<std::filesystem::path> log_dir() const;
  std::optional<std::filesystem::path> best_checkpoint() const;

  /// The signal that ended the latest fit, or 0.
  int stop_signal() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace levin
