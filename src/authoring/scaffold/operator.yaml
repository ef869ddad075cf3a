description: Keep a ConfigMap for each @KIND@
# It only plans until you remove this line.
dryRun: true
triggers:
  # Name the version that the script is written for, as in @VERSIONED@, before the CRD gets a second.
  - watch: @RESOURCE@
    events: [added, modified]
    owns: [configmaps]
permissions:
  - {resource: configmaps, verbs: [create, patch, delete]}
  - {resource: @RESOURCE@/status, verbs: [patch]}
