// A whole program, for the tests and scripts that signal and kill one.
#include "../support/noisy_model.h"

int main(int argc, char** argv) {
  return levin::cli<testing::NoisyModel, testing::NoisyData>(argc, argv);
}
