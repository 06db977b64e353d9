# See docs/kubernetes.md. You must set image.repository. Baselines, with trust, can come later.

image:
  # Where you pushed the container image.
  repository: ""
  # The chart's appVersion, if empty.
  tag: ""
  pullSecrets: []

# The public keys that may sign baselines, in PEM and by any name: --set-file trust.release=key.pub
trust: {}
allowUnsigned: false

baselines:
  # Either any volume, such as {persistentVolumeClaim: {claimName: baselines}} ...
  volume: {}
  # ... or OCI artifacts, such as registry.example.com/baselines/train:current.
  references: []
  oras:
    # A container image with oras 1.2 or later and a shell, such as the ORAS project's own.
    image: ""
    # Seconds between looks at the registry.
    interval: 300
    # The name of a secret of type kubernetes.io/dockerconfigjson.
    secret: ""
    flags: []
    resources:
      requests: {cpu: 5m, memory: 32Mi}
      limits: {memory: 256Mi}

# Which namespaces may declare which workloads. None may, until it is listed here.
#  - {namespaces: [prod-*], workloads: [inference]}
claims: []

# Put an Event on the pod of a finding. The agent then gets the right to create Events.
podEvents: false

# More of the agent's configuration, such as shared, rules and enforce. See docs/configuration.md.
config:
  ring_buffer: 512MiB
  # For a SIEM. See docs/siem.md.
  # events_format: ocsf
  # events_level: findings

# Keeps alerts and samples on each node.
stateFolder: /var/lib/cuwarden

# A second container in each pod, which sends the node's alerts and inventory to the fleet's database.
fleet:
  enabled: false
  image:
    # Where you pushed the Containerfile's target `fleet`. It has the agent's tag.
    repository: ""
  # The name of a Secret with pg_service.conf, which has a section [cuwarden], and with ca.crt.
  secret: ""
  # More options of `cuwarden fleet send`, such as --no-evidence.
  flags: []
  # The number of its user and its group. The pod sees all processes, so nothing else may have it.
  id: 60917
  # The limit covers a few copies of the largest module or baseline.
  resources:
    requests: {cpu: 10m, memory: 64Mi}
    limits: {memory: 2Gi}

# For /metrics, /healthz and /readyz.
port: 9417

# The request covers the ring buffer and a large baseline, and the limit also a worker that reads
# the largest module. There is no limit on CPU, since a throttled agent loses loads.
resources:
  requests: {cpu: 100m, memory: 1Gi}
  limits: {memory: 4Gi}

# With neither of these, the agent runs on the nodes that have one of the usual labels for an NVIDIA
# GPU. It never runs on Arm.
nodeSelector: {}
affinity: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
# GKE admits that class outside kube-system only with a quota.
resourceQuota: true

# In an upgrade, a new agent starts beside the old one and takes over, on so many nodes at a time.
maxSurge: 5%
# Set this to have the old agent stop first instead. That needs no spare memory, and leaves a gap.
maxUnavailable: 0

# Pods in these namespaces, of these container images, are never killed and page only for mining
# traits. Name no namespace that a tenant can create, or create pods in.
nodeSoftware:
  namespaces: [gpu-operator]
  images:
    - nvcr.io/nvidia/gpu-operator
    - nvcr.io/nvidia/cloud-native/gpu-operator-validator
    - nvcr.io/nvidia/cloud-native/dcgm
    - nvcr.io/nvidia/k8s/dcgm-exporter
    - nvcr.io/nvidia/driver
    - nvcr.io/nvidia/k8s-device-plugin

# These two need the Prometheus Operator. Give them the labels that your Prometheus selects.
podMonitor:
  enabled: false
  interval: 30s
  labels: {}
alertRules:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  labels:
    grafana_dashboard: "1"
