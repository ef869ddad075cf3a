{{- /* Roles for callers of the HTTP API. The daemon asks about these resources, but no server has them. */}}
{{- if and .Values.rbac.create .Values.auth.kubernetes }}
{{- range $role, $resource := dict "viewer" "" "runner" "chores/run" "evaluator" "evals" "pauser" "chores/pause" "approver" "chores/approve" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubechore:{{ $.Release.Namespace }}:{{ $role }}
  labels:
    {{- include "kubechore.labels" $ | nindent 4 }}
rules:
  - {apiGroups: [kubechore.dev], resources: [chores], verbs: [get]}
  {{- with $resource }}
  - {apiGroups: [kubechore.dev], resources: [{{ . }}], verbs: [create]}
  {{- end }}
{{- end }}
---
{{- /* For commands that come with only a kubeconfig. What they may then do is up to the roles above. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubechore:{{ .Release.Namespace }}:tunnel
  labels:
    {{- include "kubechore.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kubechore-leader], verbs: [get]}
{{- end }}
