{{- if .Values.networkPolicy.enabled }}
{{- $policy := .Values.networkPolicy }}
{{- $replicas := dict "podSelector" (dict "matchLabels" (include "kubechore.selector" . | fromYaml)) -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
spec:
  {{- toYaml $replicas | nindent 2 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  ingress:
    # Followers forward to the leader.
    - ports: [{port: 8080}]
      from: {{ prepend $policy.apiFrom $replicas | toJson }}
    {{- if include "kubechore.hasHooks" . }}
    - ports: [{port: 8081}]
      {{- with $policy.hooksFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
    {{- if include "kubechore.hasWebhook" . }}
    - ports: [{port: 9443}]
      {{- with $policy.webhookFrom }}
      from: {{ toJson . }}
      {{- end }}
    {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 8080}]
      to: [{{ toJson $replicas }}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
