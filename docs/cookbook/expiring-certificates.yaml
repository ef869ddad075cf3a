description: Warn of certificates in Secrets that are about to expire
params: {within: 21d, keys: [tls.crt]}
triggers:
  - cron: "@daily"
  - startup: true # Sets the gauge after a restart.
permissions:
  - resource: secrets
    verbs: [list]
  - resource: events
    verbs: [create]
limits: {timeout: 10m}
