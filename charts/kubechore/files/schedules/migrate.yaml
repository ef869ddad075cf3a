description: Move GardenerClusters to GardenerClusterKubeconfigs without losing a kubeconfig Secret
dryRun: true
params:
  namespace: kcp-system
  oldControllerStopped: false # The stock controller deletes the Secret when its GardenerCluster goes.
  deleteOrphans: false
  deleteCrd: false
permissions:
  # Both kinds are listed in all namespaces, because any of them may refer to a Secret in this one.
  - resource: gardenerclusters.infrastructuremanager.kyma-project.io
    verbs: [list]
  - resource: gardenerclusters.infrastructuremanager.kyma-project.io
    verbs: [delete]
    namespaces: ["${params.namespace}"]
  - resource: gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io
    verbs: [list]
  - resource: gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io
    verbs: [get, create, patch]
    namespaces: ["${params.namespace}"]
  - resource: secrets # The script fetches their metadata alone.
    verbs: [list, delete]
    namespaces: ["${params.namespace}"]
  - resource: customresourcedefinitions.apiextensions.k8s.io
    verbs: [get, delete]
    names: [gardenerclusters.infrastructuremanager.kyma-project.io]
# 5,000 objects take 5,000 creates and 5,000 deletes. The rest is for orphans and the CRD.
limits: {timeout: 10m, memory: 128Mi, writes: 15000, deletes: 10000}
