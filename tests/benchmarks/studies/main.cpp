// bench_studies overhead|sweep|scaling
#include "studies.h"

int main(int argc, char** argv) try {
  const std::map<std::string, void (*)()> studies = {
      {"overhead", bench::study_overhead},
      {"sweep", bench::study_sweep},
      {"scaling", bench::study_scaling}};
  if (argc != 2 || !studies.contains(argv[1])) {
    throw levin::Error("expected the name of a study. Use ./dev bench");
  }
  studies.at(argv[1])();
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
