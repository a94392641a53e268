#include "http.h"

#include <cmath>

#include <curl/curl.h>

#include <levin/core/error.h>

namespace mlflow {
namespace {

size_t append_to_body(char* bytes, size_t /*one*/, size_t count, void* body) {
  constexpr size_t kLargestBody = 64 << 20;
  auto& text = *static_cast<std::string*>(body);
  if (text.size() + count > kLargestBody) {
    return CURL_WRITEFUNC_ERROR;
  }
  text.append(bytes, count);
  return count;
}

int stop_at_deadline(void* deadline, curl_off_t, curl_off_t, curl_off_t,
                     curl_off_t) {
  return static_cast<const Deadline*>(deadline)->has_passed() ? 1 : 0;
}

CURL* new_handle() {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = started == CURLE_OK ? curl_easy_init() : nullptr;
  if (curl == nullptr) {
    throw levin::Error("libcurl could not be started");
  }
  return curl;
}

}  // namespace

// Redirects are not followed, so the credentials go to this server alone.
Connection::Connection(const Server& server, Seconds timeout,
                       const Deadline& deadline)
    : uri_(server.uri), curl_(new_handle(), curl_easy_cleanup) {
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "levin");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);  // signals are the host's
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_body);

  curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS,
                   static_cast<long>(std::ceil(timeout.count() * 1000)));
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, stop_at_deadline);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &deadline);
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);  // or it waits for slow DNS

  if (!server.token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, server.token.c_str());
  } else if (!server.user.empty() || !server.password.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, server.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, server.password.c_str());
  }
  if (!server.certificates.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, server.certificates.c_str());
  }
}

Response Connection::send(const Request& request) {
  CURL* curl = curl_.get();
  const std::string method(request.method);
  curl_easy_setopt(curl, CURLOPT_URL, (uri_ + request.path).c_str());
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  if (method == "GET") {
    curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
  } else {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): sized above
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
  }

  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, method == "PUT"
                                     ? "Content-Type: application/octet-stream"
                                     : "Content-Type: application/json"),
      curl_slist_free_all);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());

  Response response;
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
  const CURLcode result = curl_easy_perform(curl);

  long sent_bytes = 0;
  curl_easy_getinfo(curl, CURLINFO_REQUEST_SIZE, &sent_bytes);
  response.was_sent = sent_bytes > 0;
  if (result != CURLE_OK) {
    response.body = curl_easy_strerror(result);
    return response;
  }

  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  response.retry_after = Seconds(retry_after);
  return response;
}

std::string url_escaped(std::string_view text) {
  const std::string whole(text);
  const std::unique_ptr<char, void (*)(void*)> owner(
      curl_easy_escape(nullptr, whole.c_str(), static_cast<int>(whole.size())),
      curl_free);
  std::string escaped = owner.get();
  for (size_t at = 0; (at = escaped.find("%2F", at)) != std::string::npos;) {
    escaped.replace(at, 3, "/");
  }
  return escaped;
}

}  // namespace mlflow
