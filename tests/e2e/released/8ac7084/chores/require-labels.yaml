description: Refuse Deployments that lack the required labels
params: {labels: [team, cost-center]}
triggers:
  - validate: deployments.apps
