{{- include "talos-health.validate" . -}}
{{- $hostNetwork := include "talos-health.hostNetwork" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "talos-health.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "talos-health.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate:
      {{- if $hostNetwork }}
      # The old pod must free the port first. Recreate would wait for ever for one on a dead node.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      # The old pod stays, in case the new one gets no network.
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  template:
    metadata:
      labels:
        {{- include "talos-health.labels" (list . .Values.podLabels) | nindent 8 }}
      {{- if or .Values.config .Values.podAnnotations }}
      annotations:
        {{- if .Values.config }}
        checksum/config: {{ include "talos-health.config" . | sha256sum | quote }}
        {{- end }}
        {{- range $key, $value := .Values.podAnnotations }}
        {{ quote $key }}: {{ quote $value }}
        {{- end }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "talos-health.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      {{- if $hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- if or $hostNetwork (.Values.config).notify }}
      # The node's resolver, since cluster DNS fails with the CNI.
      dnsPolicy: Default
      {{- end }}
      {{- with include "talos-health.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with include "talos-health.imagePullSecrets" . | fromYamlArray }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
        - name: exporter
          image: {{ include "talos-health.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "talos-health.args" . | fromYamlArray | toYaml | nindent 12 }}
          {{- with include "talos-health.env" . | fromYamlArray }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.envFrom }}
          envFrom:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: {{ .Values.web.port }}
          # Neither probe depends on the watched APIs: a blind exporter must still be scraped.
          livenessProbe:
            {{- include "talos-health.probe" (list . "/-/healthy") | nindent 12 }}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 4
          readinessProbe:
            {{- include "talos-health.probe" (list . "/-/ready") | nindent 12 }}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          {{- with .Values.resources }}
          resources:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- with .Values.securityContext }}
          securityContext:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with include "talos-health.volumeMounts" . | fromYamlArray }}
          volumeMounts:
            {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with include "talos-health.volumes" . | fromYamlArray }}
      volumes:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with include "talos-health.tolerations" . | fromYamlArray }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with include "talos-health.spreading" . | fromYamlArray }}
      topologySpreadConstraints:
        {{- toYaml . | nindent 8 }}
      {{- end }}
