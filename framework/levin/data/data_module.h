#pragma once

#include <memory>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/stage.h>
#include <levin/data/loader.h>

namespace levin {

/// Says where the data for each stage comes from. levin::cli constructs it
/// from the config's "data" object. A loader that is not overridden is absent.
class LEVIN_API DataModule {
 public:
  virtual ~DataModule();

  /// setup() is called before a stage's loaders are requested, and teardown()
  /// after the stage ends.
  virtual void setup(Stage /*stage*/) {}
  virtual void teardown(Stage /*stage*/) {}

  virtual std::unique_ptr<Loader> train_dataloader() { return nullptr; }
  virtual std::unique_ptr<Loader> val_dataloader() { return nullptr; }
  virtual std::unique_ptr<Loader> test_dataloader() { return nullptr; }
  virtual std::unique_ptr<Loader> predict_dataloader() { return nullptr; }

  /// Override these instead to evaluate on several data sets.
  virtual std::vector<std::unique_ptr<Loader>> val_dataloaders();
  virtual std::vector<std::unique_ptr<Loader>> test_dataloaders();
};

}  // namespace levin
