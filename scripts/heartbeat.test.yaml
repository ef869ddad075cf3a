cases:
  - name: the Lease is created, and then only its time moves
    params: {namespace: extension-aws, holder: provider-aws}
    steps:
      - event: startup
        expect:
          objects:
            - kind: Lease
              metadata: {name: gardener-extensions-heartbeat, namespace: extension-aws}
              spec: {holderIdentity: provider-aws, leaseDurationSeconds: 30, renewTime: "2026-01-01T00:00:00Z"}
      - advance: 30s
        event: cron
        expect:
          result: {renewTime: "2026-01-01T00:00:30Z"}

  - name: a refusal by the API server fails the run
    errors: [{resource: leases.coordination.k8s.io, code: 403}]
    steps:
      - event: cron
        expect:
          error: {kind: Forbidden}
