{{- /*
Takes the chores' finalizers off their objects. It runs after the daemon has lost its rights, so that
none is put back, and therefore brings an account, rights and a config of its own.
*/}}
{{- $watches := list }}
{{- range include "kubechore.grants" . | fromJsonArray }}
  {{- if and .finalizer .namespaces }}{{ $watches = append $watches (set . "verbs" (list "get" "list" "patch")) }}{{ end }}
{{- end }}
{{- if $watches }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kubechore.metadata" (list . "kubechore-release") | nindent 2 }}
  annotations: {{ toJson $hook }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubechore.metadata" (list . "kubechore-release") | nindent 2 }}
  annotations: {{ toJson $hook }}
data:
  config.yaml: {{ pick .Values.config "clusters" | toYaml | quote }}
{{- if .Values.rbac.create }}
{{- $name := printf "kubechore:%s:release" .Release.Namespace }}
{{- include "kubechore.roles" (dict "root" . "name" $name "account" "kubechore-release" "grants" $watches "annotations" $hook) }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kubechore.metadata" (list . "kubechore-release") | nindent 2 }}
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
spec:
  backoffLimit: 3
  template:
    spec:
      restartPolicy: Never
      serviceAccountName: kubechore-release
      {{- include "kubechore.pod" . | nindent 6 }}
      containers:
        {{- range $watchIndex, $watch := uniq $watches }}
        {{- range $index, $namespace := .namespaces }}
        - name: release-{{ $watchIndex }}-{{ $index }}
          {{- include "kubechore.container" $ | nindent 10 }}
          args:
            - release
            - --all
            - --namespace={{ $.Release.Namespace }}
            - --config=/etc/kubechore/config.yaml
            - {{ print "--resource=" $watch.resource | quote }}
            {{- with $namespace }}
            - {{ print "--in-namespace=" . | quote }}
            {{- end }}
            {{- with $watch.cluster }}
            - {{ print "--cluster=" . | quote }}
            {{- end }}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
            limits: {memory: 256Mi}
          volumeMounts:
            {{- include "kubechore.configMounts" $ | nindent 12 }}
        {{- end }}
        {{- end }}
      volumes:
        {{- include "kubechore.configVolumes" (list . "kubechore-release") | nindent 8 }}
{{- end }}
