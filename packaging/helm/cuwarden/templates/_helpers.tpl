{{- define "cuwarden.name" -}}
{{- .Release.Name | trimSuffix "cuwarden" | trunc 50 | trimSuffix "-" | printf "%s-cuwarden" | trimPrefix "-" -}}
{{- end -}}

{{- define "cuwarden.selector" -}}
app.kubernetes.io/name: cuwarden
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "cuwarden.metadata" -}}
name: {{ include "cuwarden.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "cuwarden.selector" . | nindent 2 }}
{{- end -}}

{{/* The agent's configuration. */}}
{{- define "cuwarden.config" -}}
{{- toYaml (set (include "cuwarden.settings" . | fromYaml) "rollout" (include "cuwarden.rollout" .)) -}}
{{- end -}}

{{- define "cuwarden.settings" -}}
{{- $config := dict "state" "/var/lib/cuwarden" "events" "-" "listen" (printf ":%d" (int .Values.port)) -}}
{{- $_ := set $config "kubernetes" (dict "claims" .Values.claims "events" .Values.podEvents) -}}
{{- $hasBaselines := or .Values.baselines.volume .Values.baselines.references -}}
{{- if $hasBaselines -}}
{{- $_ := set $config "baselines" "/baselines" -}}
{{- end -}}
{{- if not $hasBaselines -}}
{{- if or .Values.trust .Values.allowUnsigned .Values.config.shared -}}
{{- fail "set either baselines.references or baselines.volume" -}}
{{- end -}}
{{- else if eq (empty .Values.trust) (not .Values.allowUnsigned) -}}
{{- fail "set either trust, as with --set-file trust.release=key.pub, or allowUnsigned" -}}
{{- else if .Values.trust -}}
{{- $files := list -}}
{{- range $name, $key := .Values.trust -}}
{{- if contains "PRIVATE KEY" $key -}}
{{- fail (printf "trust.%s is a private key; give its public half" $name) -}}
{{- end -}}
{{- $files = append $files (printf "/etc/cuwarden/%s.pem" $name) -}}
{{- end -}}
{{- $_ := set $config "trust" $files -}}
{{- else -}}
{{- $_ := set $config "allow_unsigned" true -}}
{{- end -}}
{{- $config = mustMergeOverwrite $config (deepCopy .Values.config) -}}
{{- if (.Values.fleet).enabled -}}
{{- if hasKey $config "state_group" -}}
{{- fail "fleet.id is the state_group; remove config.state_group" -}}
{{- end -}}
{{- $_ := set $config "state_group" (int .Values.fleet.id | toString) -}}
{{- end -}}
{{- with .Values.nodeSoftware -}}
{{- if and .namespaces .images -}}
{{- $rule := dict "namespace" .namespaces "image" .images "node_software" true -}}
{{- $_ := set $config "rules" (prepend ($config.rules | default list) $rule) -}}
{{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}

{{/*
It changes with all that takes a new pod. The old pods then leave the rest of the change alone, since
a new rule may rest on a baseline that only the new pods have.
*/}}
{{- define "cuwarden.rollout" -}}
{{- $config := include "cuwarden.settings" . | fromYaml -}}
{{- $fixed := pick $config "baselines" "events" "events_format" "state" "state_group" "cgroup" "drivers" "ring_buffer" "listen" "alerts" -}}
{{- $access := omit $config.kubernetes "claims" "pod_wait" "sandboxes" -}}
{{- list $fixed $access .Values.trust .Values.baselines | toJson | sha256sum | printf "chart-%.16s" -}}
{{- end -}}

{{- define "cuwarden.nodeSelector" -}}
{{- $selector := dict -}}
{{- range $label, $value := .Values.nodeSelector -}}
{{- if not (kindIs "invalid" $value) }}{{ $_ := set $selector $label (toString $value) }}{{ end -}}
{{- end -}}
{{- toJson (mustMergeOverwrite $selector (dict "kubernetes.io/os" "linux" "kubernetes.io/arch" "amd64")) -}}
{{- end -}}

{{/* Helm merges a user's map into the chart's, so the default cannot stand in values.yaml. */}}
{{- define "cuwarden.affinity" -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- if not (or .Values.nodeSelector (dig "nodeAffinity" $required "" $affinity)) -}}
{{- $terms := list (dict "matchExpressions" (list (dict "key" "cloud.google.com/gke-accelerator" "operator" "Exists"))) -}}
{{- range $label, $value := dict
  "nvidia.com/gpu.present" "true"
  "feature.node.kubernetes.io/pci-10de.present" "true"
  "kubernetes.azure.com/accelerator" "nvidia"
  "eks.amazonaws.com/instance-gpu-manufacturer" "nvidia" -}}
{{- $terms = append $terms (dict "matchExpressions" (list (dict "key" $label "operator" "In" "values" (list $value)))) -}}
{{- end -}}
{{- $affinity = mustMergeOverwrite $affinity (dict "nodeAffinity" (dict $required (dict "nodeSelectorTerms" $terms))) -}}
{{- end -}}
{{- toJson $affinity -}}
{{- end -}}

{{/* Takes the top context and the seconds between pulls. */}}
{{- define "cuwarden.puller" -}}
{{- $baselines := (first .).Values.baselines -}}
{{- $flags := $baselines.oras.flags -}}
{{- if $baselines.oras.secret -}}
{{- $flags = append $flags "--registry-config=/etc/registry/.dockerconfigjson" -}}
{{- end -}}
image: {{ required "set baselines.oras.image to a container image with oras" $baselines.oras.image | quote }}
command: [sh, /etc/cuwarden/pull-baselines, /baselines, {{ last . | int | quote }}]
args: {{ toJson $baselines.references }}
env:
  - {name: ORAS_FLAGS, value: {{ join " " $flags | quote }}}
  - {name: HOME, value: /baselines/.home}
resources: {{ toJson $baselines.oras.resources }}
securityContext:
  runAsUser: 65532
  runAsGroup: 65532
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: config, mountPath: /etc/cuwarden, readOnly: true}
  - {name: baselines, mountPath: /baselines}
  {{- if $baselines.oras.secret }}
  - {name: registry, mountPath: /etc/registry, readOnly: true}
  {{- end }}
{{- end -}}

{{/* It has no probe, since the agent's pod must be ready whatever the database does. */}}
{{- define "cuwarden.sender" -}}
{{- $fleet := .Values.fleet -}}
{{- if has (int $fleet.id) (list 65532 65534) -}}
{{- fail "fleet.id is that of the baselines' container or of the agent's workers; choose another" -}}
{{- end -}}
image: "{{ required "set fleet.image.repository" $fleet.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
command: [cuwarden, fleet, send, --state, {{ (include "cuwarden.settings" . | fromYaml).state | quote }}]
args: {{ toJson $fleet.flags }}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  # libpq reads the files for each connection, so a new password needs no new pod.
  - {name: PGSERVICEFILE, value: /etc/cuwarden-fleet/pg_service.conf}
  - {name: PGSERVICE, value: cuwarden}
  - {name: PGSSLROOTCERT, value: /etc/cuwarden-fleet/ca.crt}
  - {name: PGSSLMODE, value: verify-full}
resources: {{ toJson $fleet.resources }}
securityContext:
  runAsUser: {{ int $fleet.id }}
  runAsGroup: {{ int $fleet.id }}
  runAsNonRoot: true
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  # SELinux keeps the default type from a folder of the node.
  seLinuxOptions: {type: spc_t}
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: state, mountPath: /var/lib/cuwarden, readOnly: true}
  - {name: fleet, mountPath: /etc/cuwarden-fleet, readOnly: true}
{{- end -}}
