// The time and the memory that some work takes.
#pragma once

#include <fstream>

#include <malloc.h>

#include "studies.h"

namespace bench {

/// A line of /proc/self/status, such as "VmRSS:".
inline double megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

struct Cost {
  double seconds;
  double peak_megabytes;  // above what the process held before
};

inline Cost cost_of(const std::function<void()>& work) {
  ::malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // forgets the peak so far
  const double before = megabytes("VmRSS:");
  const double seconds = seconds_of(work);
  return {seconds, megabytes("VmHWM:") - before};
}

}  // namespace bench
