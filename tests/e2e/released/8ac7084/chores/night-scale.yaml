description: Scale labelled Deployments to zero for the night, and back in the morning
params: {timeZone: Europe/Berlin}
triggers:
  - {name: evening, cron: "0 20 * * MON-FRI", timeZone: "${params.timeZone}"}
  - {name: morning, cron: "0 7 * * MON-FRI", timeZone: "${params.timeZone}", catchUpWithin: 12h}
permissions:
  - resource: deployments.apps
    verbs: [list, patch]
