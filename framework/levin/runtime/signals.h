#pragma once

#include <cstdint>

namespace levin::detail {

/// While a SignalWatch exists, SIGTERM, SIGINT and SIGHUP are recorded and do
/// not end the process. A second SIGINT goes to the host program's handler, so
/// that pressing Ctrl-C twice still gets out of a step that hangs.
///
/// Nor does SIGPIPE end it, so a write to a closed pipe only fails. Both that
/// and SIGHUP are left alone if the host handles or ignores them, as under
/// nohup.
class SignalWatch {
 public:
  SignalWatch();
  SignalWatch(const SignalWatch&) = delete;
  SignalWatch& operator=(const SignalWatch&) = delete;
  ~SignalWatch();

  /// The signal that has arrived, or 0.
  static int received();
};

}  // namespace levin::detail
