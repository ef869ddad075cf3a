description: Keep a ConfigMap for each @KIND@
# It only plans until you remove this line.
dryRun: true
triggers:
  # Once the CRD has a second version, this must name the one that the script is written for: @VERSIONED@.
  - watch: @RESOURCE@
    events: [added, modified]
    owns: [configmaps]
permissions:
  - {resource: configmaps, verbs: [create, patch, delete]}
  - {resource: @RESOURCE@/status, verbs: [patch]}
