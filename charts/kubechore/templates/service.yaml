apiVersion: v1
kind: Service
metadata:
  {{- include "kubechore.metadata" (list . "kubechore") | nindent 2 }}
spec:
  selector:
    {{- include "kubechore.selector" . | nindent 4 }}
  ports:
    - {name: api, port: 8080, targetPort: api}
    {{- if include "kubechore.hasHooks" . }}
    - {name: hooks, port: 8081, targetPort: hooks}
    {{- end }}
    {{- if include "kubechore.hasWebhook" . }}
    - {name: webhook, port: 443, targetPort: webhook}
    {{- end }}
