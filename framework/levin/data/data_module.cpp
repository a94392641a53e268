#include <levin/data/data_module.h>

namespace levin {
namespace {

std::vector<std::unique_ptr<Loader>> list_of(std::unique_ptr<Loader> loader) {
  std::vector<std::unique_ptr<Loader>> loaders;
  if (loader) {
    loaders.push_back(std::move(loader));
  }
  return loaders;
}

}  // namespace

DataModule::~DataModule() = default;

std::vector<std::unique_ptr<Loader>> DataModule::val_dataloaders() {
  return list_of(val_dataloader());
}

std::vector<std::unique_ptr<Loader>> DataModule::test_dataloaders() {
  return list_of(test_dataloader());
}

}  // namespace levin
