// A web server on loopback, just enough for the mock of MLflow.
#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <string>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace testing {

struct HttpRequest {
  std::string method{};
  std::string path{};
  std::map<std::string, std::string> query{};
  std::string authorization{};
  std::string body{};
};

struct HttpReply {
  /// With 0, the connection is closed without an answer.
  int status = 200;
  std::string body = "{}";
  std::string headers{};
};

/// It has its port from the start, but refuses connections until it listens.
class HttpServer {
 public:
  using Handler = std::function<HttpReply(const HttpRequest&)>;

  HttpServer() {
    sockaddr_in address{};
    address.sin_family = AF_INET;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address);
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    if (::bind(socket_, generic, size) != 0 ||
        ::getsockname(socket_, generic, &size) != 0) {
      throw std::runtime_error("there is no free port on loopback");
    }
    port_ = ntohs(address.sin_port);
  }
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  ~HttpServer() {
    ::shutdown(socket_, SHUT_RDWR);
    if (thread_.joinable()) {
      thread_.join();
    }
    ::close(socket_);
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(port_); }

  /// Takes connections, and leaves them without an answer until serve().
  void listen() const { ::listen(socket_, SOMAXCONN); }

  void serve(const Handler& handler) {
    listen();
    thread_ = std::thread([this, handler] {
      int client = 0;
      while ((client = ::accept4(socket_, nullptr, nullptr, SOCK_CLOEXEC)) >=
             0) {
        answer(client, handler);
        ::close(client);
      }
    });
  }

 private:
  static std::string between(const std::string& text, const std::string& before,
                             const std::string& after) {
    const size_t found = text.find(before);
    const size_t start = found + before.size();
    return found == std::string::npos
               ? ""
               : text.substr(start, text.find(after, start) - start);
  }

  static std::string unescaped(std::string text) {
    for (size_t at = 0; (at = text.find('%', at)) != std::string::npos; ++at) {
      const int byte = std::stoi(text.substr(at + 1, 2), nullptr, 16);
      text.replace(at, 3, 1, static_cast<char>(byte));
    }
    return text;
  }

  static bool receive_more(int client, std::string& text) {
    std::string chunk(1 << 16, '\0');
    const ssize_t count = ::recv(client, chunk.data(), chunk.size(), 0);
    text.append(chunk, 0, std::max<ssize_t>(count, 0));
    return count > 0;
  }

  static HttpRequest parse_head(const std::string& head) {
    const std::string target = between(head, " ", " ");
    HttpRequest request{
        .method = between(head, "", " "),
        .path = unescaped(between(target, "", "?")),
        .authorization = between(head, "\r\nAuthorization: ", "\r\n")};
    for (size_t at = target.find('?'); at != std::string::npos;
         at = target.find('&', at + 1)) {
      const std::string rest = target.substr(at + 1);
      request.query[between(rest, "", "=")] =
          unescaped(between(rest, "=", "&"));
    }
    return request;
  }

  static void answer(int client, const Handler& handler) {
    std::string head;
    while (head.find("\r\n\r\n") == std::string::npos) {
      if (!receive_more(client, head)) {
        return;
      }
    }
    const size_t head_size = head.find("\r\n\r\n") + 4;
    HttpRequest request = parse_head(head.substr(0, head_size));
    request.body = head.substr(head_size);
    const size_t size =
        std::stoul("0" + between(head, "\r\nContent-Length: ", "\r\n"));
    while (request.body.size() < size) {
      if (!receive_more(client, request.body)) {
        return;
      }
    }

    if (const HttpReply reply = handler(request); reply.status != 0) {
      const std::string text =
          "HTTP/1.1 " + std::to_string(reply.status) +
          " -\r\nConnection: close\r\n" + reply.headers +
          "Content-Length: " + std::to_string(reply.body.size()) + "\r\n\r\n" +
          reply.body;
      ::send(client, text.data(), text.size(), MSG_NOSIGNAL);
    }
  }

  int socket_ = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  int port_ = 0;
  std::thread thread_;
};

}  // namespace testing
