#pragma once

#include <filesystem>

#include <levin/app/cli.h>
#include <levin/app/trainer.h>

namespace levin::detail {

/// The export command. It leaves any weight average and any adapters merged
/// into the model. Every rank calls it, and rank 0 writes.
void export_model(Trainer& trainer, Trainable& model, DataModule& data,
                  const std::filesystem::path& file, const Program& program);

}  // namespace levin::detail
