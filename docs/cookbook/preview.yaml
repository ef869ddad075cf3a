description: Run a preview of each open pull request in a namespace of its own
params: {repository: example/shop, image: registry.example.com/shop}
triggers:
  # The daemon's config needs: credentials: {github: {signingKeyFile: FILE}}
  - hook: {signature: github, credential: github}
permissions:
  - resource: namespaces
    names: ["preview-*"]
    verbs: [get, create, patch, delete]
  - resource: [deployments.apps, services]
    names: ["preview-*"]
    verbs: [create, patch]
