#include "run_key.h"

#include <fstream>
#include <random>

#include <levin/core/messages.h>

namespace mlflow {
namespace {

constexpr std::string_view kKeyDigits = "0123456789abcdef";
constexpr size_t kKeyLength = 32;

// Two runs with one seed must differ, and the run's own draws must not change.
std::string new_run_key() {
  std::random_device random;
  std::string key(kKeyLength, '0');
  for (char& digit : key) {
    digit = kKeyDigits[random() % kKeyDigits.size()];
  }
  return key;
}

}  // namespace

bool is_run_key(std::string_view text) {
  return text.size() == kKeyLength &&
         text.find_first_not_of(kKeyDigits) == std::string_view::npos;
}

std::string choose_run_key(const std::filesystem::path& folder,
                           const std::string& loaded) {
  const auto path = folder / "mlflow_run_key";
  std::string kept;
  std::ifstream(path) >> kept;
  if (is_run_key(kept) && (loaded.empty() || loaded == kept)) {
    return kept;
  }

  std::string key = loaded.empty() ? new_run_key() : loaded;
  if (!(std::ofstream(path) << key << '\n' << std::flush)) {
    levin::warn(path.string() +
                ": cannot be written, so a later validation or test may get "
                "an MLflow run of its own");
  }
  return key;
}

}  // namespace mlflow
