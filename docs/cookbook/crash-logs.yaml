description: Tell a chat channel of a crash, with the container's last log lines
params: {webhook: "https://chat.example.com/hooks/alerts", lines: 20, quietFor: 1h}
triggers:
  - watch: pods
    labelSelector: crash-logs=true # Logs can hold secrets, so each team opts in.
permissions:
  - resource: pods/log
    verbs: [get]
  - url: ${params.webhook}
    methods: [POST]
