# Used with the upstream CRDs too. Gardener serves the first three from an API server of its own, with no CRD.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: shoots.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Namespaced
  names: {kind: Shoot, plural: shoots}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: controllerregistrations.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Cluster
  names: {kind: ControllerRegistration, plural: controllerregistrations}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: controllerinstallations.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Cluster
  names: {kind: ControllerInstallation, plural: controllerinstallations}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: backupentries.extensions.gardener.cloud}
spec:
  group: extensions.gardener.cloud
  scope: Cluster
  names: {kind: BackupEntry, plural: backupentries}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
