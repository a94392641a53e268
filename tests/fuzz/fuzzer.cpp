// libFuzzer's entry point. The script `run` beside this file starts it.
#include <cstdint>
#include <cstdlib>

#include "parsers.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer sets the name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const auto parser = fuzzing::parsers().at(std::getenv("FUZZ_PARSER"));
  static const fuzzing::fs::path folder = std::getenv("FUZZ_FOLDER");
  fuzzing::accepts(parser, folder,
                   {reinterpret_cast<const char*>(bytes), size});
  return 0;
}
