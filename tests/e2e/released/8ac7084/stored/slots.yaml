apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/slots: timer
  name: kubechore-slots-timer
data:
  1c33629a937098eaef1dc6e2ce9a6348: '{"key":"missed","value":{"finished":"2025-06-10T23:59:56.42747742Z","schedule":"0 0 1 1 * Europe/Berlin"}}'
  a4c3ed04a95a3da14a9d235c83d868be: '{"key":"done","value":{"finished":"2025-06-11T00:00:00Z","schedule":"@every 486000h UTC"}}'
  format: '1'
