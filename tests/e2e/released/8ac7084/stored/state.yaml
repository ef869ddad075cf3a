apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-07
data:
  07d5bdb04f2ce80693b114891b6d586a: '{"key":"seen/a b","value":{"at":"2026-03-02T09:30:00.000000Z","largest":9223372036854775807,"list":[1,0.30000000000000004,null,{}]}}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-28
data:
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-6c
data:
  6c35493a2b937829c9815c39e23af964: '{"key":"count","value":41}'
  6c4e4b2928b3276808430ea2a0982116: '{"key":"near-66","value":"shares a shard with count"}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-80
data:
  807d0fbcae7c4b20518d4d85664f6820: '{"key":"flag","value":false}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-98
data:
  982d9e3eb996f559e633f4d194def376: '{"key":"text","value":"é \"quoted\"\n日本"}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-d2
data:
  d237d56957f8ff752df6b87b265f3276: '{"key":"seen/ü","value":[]}'
  format: '1'
---
apiVersion: v1
kind: ConfigMap
metadata:
  labels:
    app.kubernetes.io/managed-by: kubechore
    kubechore.dev/state: kept
  name: kubechore-state-kept-e9
data:
  e904c9ccfa425ff0b055d2c533462314: '{"key":"format","value":"2"}'
  format: '1'
