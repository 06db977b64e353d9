{{- $role := printf "%s:%s" (include "cuwarden.name" .) .Release.Namespace -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "cuwarden.metadata" . | nindent 2 }}
# Only the agent's own container gets a token.
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  {{- if .Values.podEvents }}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "cuwarden.name" . }}
    namespace: {{ .Release.Namespace | quote }}
