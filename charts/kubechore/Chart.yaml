apiVersion: v2
name: kubechore
description: Automate Kubernetes with small, sandboxed, hot-reloaded Rhai scripts
type: application
version: 0.1.0
appVersion: 0.1.0
# For the matchConditions of webhooks and the preStop sleep.
kubeVersion: ">=1.30.0-0"
keywords: [automation, cron, operator, rhai]
