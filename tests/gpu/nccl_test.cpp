#include <levin/distributed/rendezvous.h>

#include "support/testing.h"

using namespace testing;

// NCCL refuses two ranks on one GPU. A Group of one skips its collectives, so
// this calls the transport under it.
TEST_CASE("a GPU's tensors travel over NCCL") {
  if (!torch::cuda::is_available()) {
    SKIP("there is no GPU");
  }
  const TempDir folder;
  const CapturedErrors warnings;
  const auto transport =
      levin::detail::connect({.rank_info = {.file = folder.path() / "store"},
                              .timeout = std::chrono::seconds(60)});

  for (const auto type : {torch::kFloat, torch::kDouble, torch::kBFloat16}) {
    const Tensor wanted = torch::arange(5).to(torch::kCUDA, type);
    const Tensor values = wanted.clone();
    for (const auto reduction :
         {levin::Reduction::kSum, levin::Reduction::kMax}) {
      transport->all_reduce(values, reduction)();
    }
    transport->broadcast(values, 0);
    transport->reduce_scatter(values.unsqueeze(0))();
    transport->all_gather_rows(values.unsqueeze(0))();
    CHECK(transport->all_gather(values).equal(wanted.unsqueeze(0)));
  }

  // Without NCCL, Levin would have warned that it uses Gloo.
  CHECK_THAT(warnings.text(), !ContainsSubstring("Gloo"));

  transport->abandon("the test is over");
  CHECK_THROWS_WITH(transport->broadcast(torch::ones({1}, torch::kCUDA), 0),
                    ContainsSubstring("the test is over"));
}
