#include <levin/data/loader.h>

namespace levin {

Loader::~Loader() = default;

}  // namespace levin
