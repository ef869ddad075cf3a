// Keeps a Lease renewed, so that others can tell that its holder is alive.

require(params.intervalSeconds > 0, `intervalSeconds must be positive, but it is ${params.intervalSeconds}`);

let lease = kube("leases.coordination.k8s.io", params.namespace).apply(#{
    metadata: #{ name: params.leaseName },
    spec: #{
        holderIdentity: params.holder,
        // Gardener keeps the renew interval here, and judges by a threshold of its own.
        leaseDurationSeconds: params.intervalSeconds,
        renewTime: now(),
    },
});

#{ renewTime: lease.spec.renewTime }
