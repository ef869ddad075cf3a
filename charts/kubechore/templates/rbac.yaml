apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.rbac.create }}
{{- $grants := include "kubechore.daemonGrants" . | fromJsonArray }}
{{- range include "kubechore.grants" . | fromJsonArray }}
  {{- if not .account }}{{ $grants = append $grants . }}{{ end }}
{{- end }}
{{- if .Values.tenantNamespaces }}{{ $grants = concat $grants (include "kubechore.tenantGrants" . | fromJsonArray) }}{{ end }}
{{- include "kubechore.roles" (dict "root" . "name" (print "kubechore:" .Release.Namespace) "account" "kubechore" "grants" $grants) }}
{{- end }}
