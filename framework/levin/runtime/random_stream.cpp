#include <levin/runtime/kernels/kernels.h>
#include <levin/runtime/random_stream.h>
#include <levin/support/random.h>

namespace levin {

struct RandomStream::Data {
  explicit Data(uint64_t seed)
      : scope(std::make_shared<detail::OwnGenerators>(seed)) {}

  detail::OwnGenerators::Scope scope;
};

RandomStream::RandomStream(uint64_t seed)
    : data_(std::make_unique<Data>(seed)) {
  detail::register_own_generators();
}

RandomStream::~RandomStream() = default;

}  // namespace levin
