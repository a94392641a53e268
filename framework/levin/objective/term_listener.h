#pragma once

#include <exception>
#include <string_view>

#include <levin/plugin/report.h>

namespace levin::detail {

/// Is told when a term starts, ends or throws.
class TermListener {
 public:
  virtual ~TermListener() = default;

  /// So far the report has only a label and a weight.
  virtual void term_started(const TermReport& report) = 0;
  virtual void term_ended(const TermReport& report) = 0;
  virtual void term_failed(std::string_view label,
                           const std::exception& error) = 0;
};

}  // namespace levin::detail
