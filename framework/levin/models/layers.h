// Questions about a module's layers, for files without torch::nn's headers.
#pragma once

#include <levin/support/text.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

constexpr const char* kLoraFactors = "*lora_[AB].weight";

/// The buffers of exported models that Python leaves out of a state dict.
Names transient_buffers_of(const torch::nn::Module& module);

/// alpha / rank of the module's LoRA adapters, which no weight shows. It is
/// empty if there are none.
std::string lora_scales_of(torch::nn::Module& module);

}  // namespace levin::detail
