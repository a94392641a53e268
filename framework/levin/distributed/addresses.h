// The little that Levin needs to know about the network. c10d does the rest.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace levin::detail {

/// The address of this machine from which it reaches `host`. The other ranks
/// can reach that one, which is often not so for the machine's own name.
std::string own_address_towards(const std::string& host);

bool is_loopback(const std::string& address);

/// A socket that is bound to one address, for a server to listen on.
int bind_port(const std::string& address, uint16_t port);

/// Returns once something listens there. c10d would wait too, but with pauses
/// of many seconds and pages of warnings.
void wait_for_port(const std::string& host, uint16_t port,
                   std::chrono::milliseconds timeout);

}  // namespace levin::detail
