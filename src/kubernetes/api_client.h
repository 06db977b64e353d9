#pragma once

#include <memory>

#include "kubernetes/api_access.h"
#include "kubernetes/https.h"

namespace cuwarden {

// Calls the API server. The token and the CA are read for each call, since both get rotated.
class ApiClient {
 public:
  static Result<std::unique_ptr<ApiClient>> open(ApiAccess access);

  Result<ApiResponse> send(const ApiRequest& request) const;
  // From any thread: makes `send` fail at once, until `resume`.
  void interrupt() const;
  void resume() const;

 private:
  ApiClient() = default;

  ApiAccess access_;
  HttpsServer server_;
  FileDescriptor interruption_;
};

// `configured`, or else $NODE_NAME.
Result<std::string> own_node_name(const std::string& configured);

// What Kubernetes allows in the names of nodes, namespaces and pods. It is safe in a URL.
bool is_object_name(std::string_view name);

}  // namespace cuwarden
