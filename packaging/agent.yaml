# The configuration of `cuwarden agent --config FILE`. Flags override it. The agent notices a change.
# A key that is commented out shows its default or an example. See docs/configuration.md.

# The folder of baselines, and the public keys of those who may sign them. The agent also works
# while the folder is empty, and then needs no key.
baselines: /etc/cuwarden/baselines
trust:
  - /etc/cuwarden/trust.pem
#allow_unsigned: false

# Where events go, as JSON Lines, and where alerts and samples are kept.
events: /var/log/cuwarden/events.jsonl
state: /var/lib/cuwarden

# The group that may read that folder, as the fleet's sender must. Without it, only root may.
#state_group: cuwarden-fleet

# How events are written: cuwarden or ocsf. See docs/siem.md.
#events_format: cuwarden

# Which loads get an event: all, the first of each module in a process, or only findings.
#events_level: all

# Watch only this cgroup and those below it.
#cgroup: /sys/fs/cgroup/machine.slice

# Driver libraries to probe, besides those that processes are seen to map.
#drivers:
#  - /usr/lib/x86_64-linux-gnu/libcuda.so.1

# Holds modules until they are hashed. A power of two from 1MiB to 2GiB.
#ring_buffer: 512MiB

# Where /metrics, /healthz and /readyz are served, or "off".
#listen: 127.0.0.1:9417

# How long an alert is kept after its last finding, how many, and the room for flagged modules.
#alerts:
#  keep: 90d
#  max: 2000
#  evidence_quota: 1GiB

# Change this text along with settings that must wait for the next start.
#rollout: "1"

# The workload of whatever has neither a rule nor a label. Without it, that is `undeclared`.
#default_workload: general

# Workloads whose baselines apply to every job, such as stock frameworks and a deny list.
#shared: [stock, deny]

# Kill a process after a finding: true for every workload, or a list of them.
#enforce: [inference]

# Kill a process that has no workload, or whose workload has no usable baseline.
#kill_undeclared: false

# Kill a process for mining traits in code that no baseline holds, with or without a workload.
#kill_mining: false

# Rules win over the label cuwarden.io/workload. Each setting comes from the first
# matching rule that has it, but `shared` adds up.
#rules:
#  - image: registry.example.com/ml/serve
#    workload: inference
#    enforce: true
#  - partition: gpu
#    account: physics
#    user: [root, "20??"]
#    workload: research
#  - namespace: prod-*
#    kill_undeclared: true
#  - namespace: notebooks
#    shared: [course-tools]
#    kill_mining: true
#  - namespace: gpu-operator
#    image: nvcr.io/nvidia/gpu-operator
#    node_software: true

# Services that are never killed, and page only for mining traits. By default these are NVIDIA's own:
# DCGM, its exporter, the persistence daemon and the fabric manager.
#node_services: [nvidia-dcgm.service, nvidia-persistenced.service]

# Expect the prolog's record of each Slurm job, and limit who may declare which workload.
#slurm:
#  records: /run/cuwarden/slurm
#  claims:
#    - accounts: [physics]
#      partitions: [gpu]
#      users: ["*"]
#      workloads: [train-*]

# Where detached containers of plain runc are, if they were started with --root.
#runtime_roots: [/run/my-runc]

# Watch this node's pods. Inside a pod, only `claims` is needed.
#kubernetes:
#  server: https://10.0.0.1:6443
#  token_file: /etc/cuwarden/token
#  ca_file: /etc/cuwarden/ca.crt
#  node_name: gpu-7
#  pod_wait: 3s
#  events: false
#  sandboxes: ["*kata*", "*runsc*", "*gvisor*"]
#  claims:
#    - namespaces: [prod-*]
#      workloads: [inference]
#    - namespaces: [research]
#      workloads: [train-*]
