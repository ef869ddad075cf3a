apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kubechore.metadata" (list . "kubechore-config") | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
