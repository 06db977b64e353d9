apiVersion: v2
name: cuwarden
description: Checks the GPU code that pods load against the baselines of their workloads
type: application
version: 0.1.0
appVersion: 0.1.0
# For appArmorProfile.
kubeVersion: ">=1.30.0-0"
