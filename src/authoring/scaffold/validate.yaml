description: Refuse objects that have no owner
# In a dry run, a denial is only a warning. Remove this line to enforce the rule.
dryRun: true
params:
  label: owner
triggers:
  - validate: @RESOURCE@
    operations: [CREATE]
    # Fail would also refuse objects while the daemon is down.
    failurePolicy: Ignore
