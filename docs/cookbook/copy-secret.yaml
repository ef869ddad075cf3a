description: Copy a Secret into each labelled namespace, and keep the copies current
params: {namespace: platform, secret: registry-login, selector: registry-access=true}
triggers:
  - name: source
    watch: secrets
    namespace: ${params.namespace}
    fieldSelector: metadata.name=${params.secret}
    events: [added, modified]
    resync: 10m # Mends a copy that was edited or deleted.
  - name: target
    watch: namespaces
    labelSelector: ${params.selector}
    events: [added]
permissions:
  - resource: secrets
    verbs: [get, create, patch]
    names: ["${params.secret}"]
limits: {writes: 10000, timeout: 10m}
