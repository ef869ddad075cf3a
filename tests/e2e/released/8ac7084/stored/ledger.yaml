apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-34
data:
  34b9cb0540b6152d711fea9c1f2c355e: '{"key":"runtime/released-fleet/fe9f66bd-59ca-4288-ab76-6936f593d29d","value":{"deletionRequestedAt":"2026-12-27T13:41:19Z","deletionRequestedAtEstimated":false,"events":[{"at":"2025-03-20T06:30:00Z","estimated":true},{"at":"2026-12-27T13:41:19Z","estimated":false}],"globalAccount":"global-a","plan":"gcp","provisionedAt":"2025-03-20T06:30:00Z","provisionedAtEstimated":true,"runtime":"closed","sent":2,"shoot":"shoot-closed","subaccount":"sub-a","uid":"fe9f66bd-59ca-4288-ab76-6936f593d29d","version":1}}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-4f
data:
  4f1174452a788db5edbecd0d4ab8346d: '{"key":"runtime/released-fleet/d9e99254-a1b3-4ae8-8eef-45c79d39fcef","value":{"events":[],"globalAccount":"global-free","plan":"trial","provisionedAt":"2025-03-05T06:30:00Z","provisionedAtEstimated":true,"runtime":"skipped","sent":0,"shoot":"shoot-skipped","skipped":true,"subaccount":"sub-free","uid":"d9e99254-a1b3-4ae8-8eef-45c79d39fcef","version":1}}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-a6
data:
  a6b6aeddf4d8c14bc186c9d8fc91f039: '{"key":"sweptAt/released-fleet","value":"2026-12-27T13:41:20.050147Z"}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-bd
data:
  bdb7693be6113b56453961e56ec2bf40: '{"key":"runtime/released-fleet/fb23a8d0-0b6c-4122-af92-bc26d4fec25e","value":{"deletionRequestedAt":"2026-12-27T13:41:19Z","deletionRequestedAtEstimated":false,"events":[{"at":"2025-03-25T06:30:00Z","estimated":true},{"at":"2026-12-27T13:41:19Z","estimated":false}],"globalAccount":"global-b","plan":"aws","provisionedAt":"2025-03-25T06:30:00Z","provisionedAtEstimated":true,"runtime":"unsent","sent":1,"shoot":"shoot-unsent","subaccount":"sub-b","uid":"fb23a8d0-0b6c-4122-af92-bc26d4fec25e","version":1}}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-c4
data:
  c404dc69b55c0692366e3f28e6d8bc2e: '{"key":"plans","value":["aws","gcp"]}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: billing
  name: kubechore-state-billing-cd
data:
  cd4b7571d53c349ec7d5f0655618bcdd: '{"key":"runtime/released-fleet/31d30b89-dbd7-413b-96dc-e75f4c98b1f0","value":{"events":[{"at":"2025-03-10T06:30:00Z","estimated":true}],"globalAccount":"global-a","plan":"aws","provisionedAt":"2025-03-10T06:30:00Z","provisionedAtEstimated":true,"runtime":"open","sent":1,"shoot":"shoot-open","subaccount":"sub-a","uid":"31d30b89-dbd7-413b-96dc-e75f4c98b1f0","version":1}}'
  format: '1'
