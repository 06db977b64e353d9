#pragma once

#include <string>

namespace cuwarden {

// How to reach the API server. The defaults are those of a pod.
struct ApiAccess {
  std::string server;  // If empty, the one that a pod's environment names.
  std::string token_file = "/var/run/secrets/kubernetes.io/serviceaccount/token";
  std::string ca_file = "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt";
};

}  // namespace cuwarden
