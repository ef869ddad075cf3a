description: Keep labelled Services in an outside inventory, and take them out before they go
params: {url: "https://inventory.example.com/services"}
triggers:
  - watch: services
    labelSelector: inventory=true
    events: [added, modified, unmatched]
    finalizer: true
permissions:
  - url: ${params.url}
    methods: [PUT, DELETE]
