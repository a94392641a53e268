// The little that Levin needs to know about the network. c10d does the rest.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace levin::detail {

/// Returns the local address that this machine uses to reach `host`. The other
/// ranks can connect to that address, whereas the machine's host name often
/// resolves to one that they cannot reach.
std::string own_address_towards(const std::string& host);

/// The address that `host` stands for on this machine.
std::string address_of(const std::string& host);

bool is_loopback(const std::string& address);

/// A socket that is bound to one address, for a server to listen on.
int bind_port(const std::string& address, uint16_t port);

/// Waits until a server accepts connections on that port, and throws after
/// `timeout`. c10d would wait too, but with pauses of many seconds and pages of
/// warnings.
void wait_for_port(const std::string& host, uint16_t port,
                   std::chrono::milliseconds timeout);

}  // namespace levin::detail
