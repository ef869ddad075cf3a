{{/*
Names are fixed, because a namespace holds one installation: the daemon's Lease and state have fixed names too.
*/}}

{{- define "kubechore.selector" -}}
app.kubernetes.io/name: kubechore
app.kubernetes.io/component: daemon
{{- end }}

{{- define "kubechore.labels" -}}
app.kubernetes.io/name: kubechore
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ NAME). */}}
{{- define "kubechore.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "kubechore.labels" $root | nindent 2 }}
{{- end }}

{{/* What the daemon's container and those of the uninstall hook share. */}}
{{- define "kubechore.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{- define "kubechore.pod" -}}
enableServiceLinks: false
{{- $security := deepCopy (.Values.podSecurityContext | default dict) }}
{{- /* OpenShift gives each namespace its own range of IDs, and its restricted profile refuses any other. */}}
{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
  {{- range list "runAsUser" "runAsGroup" }}
    {{- if eq (toJson (get $security .)) "65532" }}{{ $_ := unset $security . }}{{ end }}
  {{- end }}
{{- end }}
securityContext:
  {{- toYaml $security | nindent 2 }}
{{- $optional := pick .Values "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- range $key, $value := set $optional "imagePullSecrets" .Values.image.pullSecrets }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{/* The config, with the Secrets beside it so that its relative paths find them. */}}
{{- define "kubechore.configMounts" -}}
- {name: config, mountPath: /etc/kubechore/config.yaml, subPath: config.yaml, readOnly: true}
{{- range $index, $name := .Values.secrets }}
- {name: secret-{{ $index }}, mountPath: {{ print "/etc/kubechore/secrets/" $name | quote }}, readOnly: true}
{{- end }}
{{- end }}

{{/* Takes (list $ CONFIG_MAP). */}}
{{- define "kubechore.configVolumes" -}}
- {name: config, configMap: {name: {{ index . 1 }}}}
{{- range $index, $name := (index . 0).Values.secrets }}
- {name: secret-{{ $index }}, secret: {secretName: {{ $name | quote }}}}
{{- end }}
{{- end }}
