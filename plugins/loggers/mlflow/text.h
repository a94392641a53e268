// Names and values, in the forms that MLflow takes.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <levin/core/options.h>

namespace mlflow {

/// Params or tags.
using Pairs = std::map<std::string, std::string>;

/// The name itself, if MLflow takes it. Otherwise underscores replace what it
/// would refuse, and a hash is appended so that two names stay apart.
std::string accepted_name(std::string_view name);

/// The start of a text, without half a character at its end.
std::string first_bytes(std::string_view text, size_t count);

/// Every value in a config, under its dotted path.
Pairs params_of(const levin::Options& config);

/// With the fewest digits that give the same number back.
std::string decimal(double value);

}  // namespace mlflow
