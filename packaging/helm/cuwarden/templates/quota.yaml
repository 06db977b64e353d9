{{- if and .Values.resourceQuota (hasPrefix "system-" .Values.priorityClassName) (ne .Release.Namespace "kube-system") }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "cuwarden.metadata" . | nindent 2 }}
spec:
  # It only has to exist, and must hold back no node's agent.
  hard: {pods: "1000000"}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.priorityClassName }}]}
{{- end }}
