description: Delete the carts that have expired
triggers:
  - cron: "@every 5s"
permissions:
  - resource: configmaps
    verbs: [list, delete]
    namespaces: [carts]
# A wrong edit can delete this many, and then the chore pauses itself.
budget: {deletes: 3, per: 1h}
undo: deletes
