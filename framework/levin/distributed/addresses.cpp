#include <array>
#include <cstring>
#include <memory>
#include <thread>

#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <levin/core/error.h>
#include <levin/distributed/addresses.h>

namespace levin::detail {
namespace {

using Resolved = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

/// Gloo needs all ranks in one address family, so IPv4 is preferred if the host
/// has an IPv4 address.
Resolved resolve(const std::string& host, uint16_t port) {
  int error = 0;
  for (const int family : {AF_INET, AF_INET6}) {
    addrinfo hints{};
    hints.ai_family = family;
    hints.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    error = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints,
                          &found);
    if (error == 0) {
      return {found, ::freeaddrinfo};
    }
  }
  throw Error(fmt::format("cannot find the host \"{}\": {}", host,
                          ::gai_strerror(error)));
}

std::string in_numbers(const sockaddr* address, socklen_t length) {
  std::array<char, NI_MAXHOST> text{};
  ::getnameinfo(address, length, text.data(), text.size(), nullptr, 0,
                NI_NUMERICHOST);
  return text.data();
}

}  // namespace

std::string own_address_towards(const std::string& host) {
  // Connecting a datagram socket picks a route, and sends nothing.
  const Resolved target = resolve(host, 1);
  const int probe = ::socket(target->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const auto close_probe = c10::make_scope_exit([&] { ::close(probe); });

  sockaddr_storage storage{};
  auto* own = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof storage;
  if (::connect(probe, target->ai_addr, target->ai_addrlen) != 0 ||
      ::getsockname(probe, own, &length) != 0) {
    throw Error(
        fmt::format("no route to \"{}\": {}", host, std::strerror(errno)));
  }

  return in_numbers(own, length);
}

std::string address_of(const std::string& host) {
  const Resolved found = resolve(host, 1);
  return in_numbers(found->ai_addr, found->ai_addrlen);
}

bool is_loopback(const std::string& address) {
  return address == "127.0.0.1" || address == "::1";
}

int bind_port(const std::string& address, uint16_t port) {
  const Resolved own = resolve(address, port);
  const int server = ::socket(own->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int yes = 1;
  ::setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  if (::bind(server, own->ai_addr, own->ai_addrlen) != 0) {
    const std::string problem = std::strerror(errno);
    ::close(server);
    throw Error(fmt::format(
        "cannot listen on port {}: {}. Set MASTER_PORT to a free one", port,
        problem));
  }
  return server;
}

void wait_for_port(const std::string& host, uint16_t port,
                   std::chrono::milliseconds timeout) {
  const Resolved target = resolve(host, port);
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (true) {
    const int probe =
        ::socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    const auto close_probe = c10::make_scope_exit([&] { ::close(probe); });
    const timeval one_try{.tv_sec = 2, .tv_usec = 0};
    ::setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &one_try, sizeof one_try);
    if (::connect(probe, target->ai_addr, target->ai_addrlen) == 0) {
      return;
    }
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error(
          "rank 0 did not answer there within trainer.timeout. Check that it "
          "runs, and check MASTER_ADDR and MASTER_PORT");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace levin::detail
