// Shell patterns such as "encoder.*.weight", in which * also matches dots.
#pragma once

#include <string>
#include <string_view>

#include <levin/support/text.h>

namespace levin::detail {

bool matches(const std::string& name, const std::string& pattern);
bool matches_any(const std::string& name, const Names& patterns);

/// Throws if a pattern matches none of the names. The message starts with
/// `place`, and `what` says what the names stand for.
void check_patterns(const Names& patterns, const Names& names,
                    std::string_view place, std::string_view what);

}  // namespace levin::detail
