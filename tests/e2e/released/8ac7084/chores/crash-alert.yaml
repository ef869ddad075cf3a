description: Tell a chat channel about Pods in a crash loop, at most once an hour each
params: {webhook: "https://chat.example.com/hooks/alerts", quietFor: 1h}
triggers:
  - watch: pods
permissions:
  - url: ${params.webhook}
    methods: [POST]
