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
{{- toYaml (mustMergeOverwrite $config .Values.config) -}}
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
