description: Greet each new Pod with an annotation
triggers:
  - watch: pods
    namespace: playground
    events: [added]
permissions:
  - resource: pods
    verbs: [patch]
    namespaces: [playground]
