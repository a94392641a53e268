// These destructors anchor the virtual tables and type information in the
// framework, so that every plugin shares one copy of them.
#include <levin/plugin/behaviours.h>

namespace levin {

Run::~Run() = default;
Hooks::~Hooks() = default;
Plugin::~Plugin() = default;
Regularizer::~Regularizer() = default;
Loss::~Loss() = default;
Metric::~Metric() = default;
Callback::~Callback() = default;

}  // namespace levin
