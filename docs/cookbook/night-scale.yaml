description: Scale labelled workloads to zero for the night, and back in the morning
params: {timeZone: Europe/Berlin, workloads: [deployments.apps, statefulsets.apps]}
triggers:
  - {name: evening, cron: "0 20 * * MON-FRI", timeZone: "${params.timeZone}", retries: 3}
  - {name: morning, cron: "0 7 * * MON-FRI", timeZone: "${params.timeZone}", retries: 60, catchUpWithin: 12h}
permissions:
  - resource: ${params.workloads}
    verbs: [list, patch]
limits: {writes: 10000, timeout: 10m}
