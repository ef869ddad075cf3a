description: Keep a ConfigMap for each @KIND@
# It only plans until you remove this line.
dryRun: true
triggers:
  - watch: @RESOURCE@
    events: [added, modified]
    owns: [configmaps]
permissions:
  - {resource: configmaps, verbs: [create, patch, delete]}
  - {resource: @RESOURCE@/status, verbs: [patch]}
