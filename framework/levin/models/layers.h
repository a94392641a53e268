// Questions about a module's layers, for files without torch::nn's headers.
#pragma once

#include <levin/support/text.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

/// The buffers of exported models that Python leaves out of a state dict.
Names transient_buffers_of(const torch::nn::Module& module);

}  // namespace levin::detail
