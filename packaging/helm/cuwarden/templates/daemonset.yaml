{{- $baselines := .Values.baselines -}}
{{- if and $baselines.volume $baselines.references -}}
{{- fail "set either baselines.references or baselines.volume, not both" -}}
{{- end -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "cuwarden.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "cuwarden.selector" . | nindent 6 }}
  updateStrategy:
    {{- if has (toString .Values.maxUnavailable) (list "0" "0%") }}
    rollingUpdate: {maxSurge: {{ .Values.maxSurge | default "5%" }}, maxUnavailable: 0}
    {{- else }}
    rollingUpdate: {maxSurge: 0, maxUnavailable: {{ .Values.maxUnavailable }}}
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "cuwarden.selector" . | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: agent
        checksum/config: {{ include "cuwarden.rollout" . | quote }}
    spec:
      serviceAccountName: {{ include "cuwarden.name" . }}
      hostPID: true
      enableServiceLinks: false
      priorityClassName: {{ .Values.priorityClassName | quote }}
      nodeSelector: {{ include "cuwarden.nodeSelector" . }}
      affinity: {{ include "cuwarden.affinity" . }}
      tolerations: {{ toJson .Values.tolerations }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      {{- if $baselines.references }}
      # An agent with no baselines would take every job for undeclared.
      initContainers:
        - name: first-baselines
          {{- include "cuwarden.puller" (list . 0) | nindent 10 }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          command: [cuwarden, agent, --config, /etc/cuwarden/agent.yaml, --take-over]
          # So that `kubectl describe` says why an agent refuses to start.
          terminationMessagePolicy: FallbackToLogsOnError
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: metrics, containerPort: {{ int .Values.port }}}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # The default profiles forbid looking into the processes of other containers.
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
            capabilities:
              drop: [ALL]
              add:
                - SYS_ADMIN # uprobes and eBPF
                - PERFMON # CRI-O 1.31 to 1.35.0 allows perf_event_open only with it
                - SYS_PTRACE # other processes' mappings and root folders
                - DAC_READ_SEARCH # tenants' drivers and modules
                - KILL # enforcement, and a worker that hangs
                - SETUID # workers run as nobody
                - SETGID
          volumeMounts:
            - {name: config, mountPath: /etc/cuwarden, readOnly: true}
            - {name: baselines, mountPath: /baselines, readOnly: true}
            - {name: state, mountPath: /var/lib/cuwarden}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
        {{- if $baselines.references }}
        - name: baselines
          {{- include "cuwarden.puller" (list . $baselines.oras.interval) | nindent 10 }}
        {{- end }}
        {{- if (.Values.fleet).enabled }}
        - name: fleet
          {{- include "cuwarden.sender" . | nindent 10 }}
        {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "cuwarden.name" . }}}
        - name: baselines
          {{- toYaml ($baselines.volume | default (dict "emptyDir" dict)) | nindent 10 }}
        - name: state
          hostPath: {path: {{ quote .Values.stateFolder }}, type: DirectoryOrCreate}
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
        {{- with $baselines.oras.secret }}
        - name: registry
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- if (.Values.fleet).enabled }}
        - name: fleet
          secret:
            secretName: {{ required "set fleet.secret" .Values.fleet.secret | quote }}
            # Or else no container of the pod would start without it.
            optional: true
        {{- end }}
