{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
    {{- with .Values.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubechore
  endpoints:
    - port: api
      # A script's own label `namespace` keeps its name. The daemon's series have none, and get the target's.
      honorLabels: true
      interval: {{ .Values.serviceMonitor.interval }}
      scheme: {{ empty .Values.tls.secret | ternary "http" "https" }}
      {{- if kindIs "map" .Values.config.tenants }}
      # With tenants, the metrics are only for those who may view every chore.
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
