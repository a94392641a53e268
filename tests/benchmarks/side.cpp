// The C++ sides of the benchmark: bench_side levin|libtorch WORKLOAD_JSON
#include "workloads.h"

int main(int argc, char** argv) try {
  if (argc != 3) {
    throw levin::Error("expected a side and a workload. Use ./dev bench");
  }
  const bench::Workload workload(levin::Options::parse(argv[2]));
  torch::set_num_threads(2);
  torch::manual_seed(0);
  at::globalContext().setAllowTF32CuDNN(false);  // products have it off already
  if (std::string_view(argv[1]) == "levin") {
    bench::run_levin(workload);
  } else {
    bench::run_libtorch(workload);
  }
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
