chores:
  billing:
    enabled: true
    params:
      namespace: kcp-system
      sinkUrl: ''
      sinkCredential: ''
      skipGlobalAccounts: []
      retention: 90d
      sweepInterval: 30s
  cleanup:
    enabled: true
    params: {gardenCluster: '', shootNamespace: garden-kyma-dev, runtimeNamespace: kcp-system, kebUrl: '', provisionerUrl: '',
      minAge: 24h, maxDeletes: 20, kebCredential: '', kebBrokerCredential: '', provisionerCredential: ''}
  clusterset-pods:
    enabled: true
    params: {namespaceSelector: '', antiAffinity: required}
  clusterset:
    enabled: true
    params: {namespaceSelector: '', reservationTtl: 45s}
  heartbeat-check:
    enabled: true
    params:
      gardenCluster: ''
      shootNamespace: garden-kyma-dev
      seedName: ''
      threshold: 5m
      leaseName: gardener-extensions-heartbeat
      extensionResources: [backupentries.extensions.gardener.cloud, containerruntimes.extensions.gardener.cloud, controlplanes.extensions.gardener.cloud,
        extensions.extensions.gardener.cloud, infrastructures.extensions.gardener.cloud, networks.extensions.gardener.cloud,
        operatingsystemconfigs.extensions.gardener.cloud, workers.extensions.gardener.cloud]
  heartbeat:
    enabled: true
    params: {namespace: default, leaseName: gardener-extensions-heartbeat, holder: kubechore, intervalSeconds: 30}
  migrate:
    enabled: true
    params: {namespace: kcp-system, oldControllerStopped: false, deleteOrphans: false, deleteCrd: false}
  ttl:
    enabled: true
    params:
      resources: [configmaps, deployments.apps, jobs.batch, pods, services]
      annotation: kubechore.dev/ttl
      warnBefore: 1h
      namespaces: []
      skipNamespaces: [kube-node-lease, kube-public, kube-system]
