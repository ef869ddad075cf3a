{{- /*
These are empty, and the daemon fills them. So it needs no right to create or delete a webhook configuration,
and `helm uninstall` removes them even if no Pod can run.
*/}}
{{- if include "kubechore.hasWebhook" . }}
{{- range list "Mutating" "Validating" }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ . }}WebhookConfiguration
metadata:
  name: kubechore-{{ $.Release.Namespace }}
  labels:
    {{- include "kubechore.labels" $ | nindent 4 }}
{{- end }}
{{- if not .Values.webhook.certSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "kubechore.metadata" (list . "kubechore-webhook-tls") | nindent 2 }}
{{- end }}
{{- end }}
