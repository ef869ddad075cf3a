description: Report objects that have no owner
params:
  label: owner
triggers:
  - watch: @RESOURCE@
    events: [added, modified]
# The script may read what it watches. Anything else must be listed here, such as:
#   - {resource: @RESOURCE@, verbs: [patch]}
permissions: []
