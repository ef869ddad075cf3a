apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.rbac.create }}
{{- $grants := concat (include "kubechore.daemonGrants" . | fromJsonArray) (include "kubechore.grants" . | fromJsonArray) }}
{{- include "kubechore.roles" (dict "root" . "name" (print "kubechore:" .Release.Namespace) "account" "kubechore" "grants" $grants) }}
{{- end }}
