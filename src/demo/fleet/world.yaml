# The landscape at the start of the demo.
kind: CustomResourceDefinition
metadata: {name: runtimes.infrastructuremanager.kyma-project.io}
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names: {kind: Runtime, plural: runtimes}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: gardenerclusters.infrastructuremanager.kyma-project.io}
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names: {kind: GardenerCluster, plural: gardenerclusters}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: gardenerclusterkubeconfigs.infrastructuremanager.kyma-project.io}
spec:
  group: infrastructuremanager.kyma-project.io
  scope: Namespaced
  names: {kind: GardenerClusterKubeconfig, plural: gardenerclusterkubeconfigs}
  versions: [{name: v1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: shoots.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Namespaced
  names: {kind: Shoot, plural: shoots}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: controllerregistrations.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Cluster
  names: {kind: ControllerRegistration, plural: controllerregistrations}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: controllerinstallations.core.gardener.cloud}
spec:
  group: core.gardener.cloud
  scope: Cluster
  names: {kind: ControllerInstallation, plural: controllerinstallations}
  versions: [{name: v1beta1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: workers.extensions.gardener.cloud}
spec:
  group: extensions.gardener.cloud
  scope: Namespaced
  names: {kind: Worker, plural: workers}
  versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}}}]
---
kind: CustomResourceDefinition
metadata: {name: networks.extensions.gardener.cloud}
spec:
  group: extensions.gardener.cloud
  scope: Namespaced
  names: {kind: Network, plural: networks}
  versions: [{name: v1alpha1, served: true, storage: true, subresources: {status: {}}}]
---
{kind: Namespace, metadata: {name: kcp-system}}
---
{kind: Namespace, metadata: {name: garden-kyma-dev}}
---
{kind: Namespace, metadata: {name: extension-provider-aws}}
---
{kind: Namespace, metadata: {name: extension-networking}}
---
{kind: Namespace, metadata: {name: shoot--kyma-dev--checkout}}
---
{kind: Namespace, metadata: {name: previews}}
---
# For cleanup, one Shoot for each decision.
kind: Shoot
metadata: {name: checkout, namespace: garden-kyma-dev, creationTimestamp: "2024-05-01T09:00:00Z"}
spec: {seedName: demo}
status:
  technicalID: shoot--kyma-dev--checkout
  conditions: [{type: APIServerAvailable, status: "True", reason: HealthzRequestSucceeded}]
---
{kind: Shoot, metadata: {name: analytics, namespace: garden-kyma-dev, creationTimestamp: "2024-05-01T09:00:00Z"}}
---
{kind: Shoot, metadata: {name: half-removed, namespace: garden-kyma-dev, creationTimestamp: "2024-05-01T09:00:00Z"}}
---
{kind: Shoot, metadata: {name: forgotten, namespace: garden-kyma-dev, creationTimestamp: "2024-05-01T09:00:00Z"}}
---
kind: Shoot
metadata:
  name: load-test
  namespace: garden-kyma-dev
  creationTimestamp: "2024-05-01T09:00:00Z"
  labels: {owner.do-not-delete: "true"}
---
{kind: Shoot, metadata: {name: just-made, namespace: garden-kyma-dev}}
---
# For billing.
kind: Runtime
metadata:
  name: checkout
  namespace: kcp-system
  labels:
    kyma-project.io/global-account-id: example
    kyma-project.io/subaccount-id: shop
    kyma-project.io/broker-plan-name: aws
spec: {shoot: {name: checkout}}
status:
  state: Ready
  provisioningCompleted: true
  conditions: [{type: Provisioned, status: "True", lastTransitionTime: "2024-05-01T09:20:00Z"}]
---
kind: Runtime
metadata:
  name: analytics
  namespace: kcp-system
  labels:
    kyma-project.io/global-account-id: example
    kyma-project.io/subaccount-id: research
    kyma-project.io/broker-plan-name: azure
spec: {shoot: {name: analytics}}
status:
  state: Pending
  provisioningCompleted: true
  conditions: [{type: Provisioned, status: "True", lastTransitionTime: "2024-05-01T09:20:00Z"}]
---
{kind: Runtime, metadata: {name: forgotten, namespace: kcp-system}, spec: {shoot: {name: forgotten}}, status: {state: Failed}}
---
# For migrate, with one orphaned Secret.
kind: GardenerCluster
metadata: {name: checkout, namespace: kcp-system, labels: {kyma-project.io/shoot-name: checkout}}
spec:
  shoot: {name: checkout}
  kubeconfig: {secret: {name: kubeconfig-checkout, namespace: kcp-system, key: config}}
---
kind: GardenerCluster
metadata: {name: analytics, namespace: kcp-system, labels: {kyma-project.io/shoot-name: analytics}}
spec:
  shoot: {name: analytics}
  kubeconfig: {secret: {name: kubeconfig-analytics, namespace: kcp-system, key: config}}
---
kind: Secret
metadata: {name: kubeconfig-checkout, namespace: kcp-system, labels: {operator.kyma-project.io/cluster-name: checkout}}
stringData: {config: not a real kubeconfig}
---
kind: Secret
metadata: {name: kubeconfig-analytics, namespace: kcp-system, labels: {operator.kyma-project.io/cluster-name: analytics}}
stringData: {config: not a real kubeconfig}
---
kind: Secret
metadata: {name: kubeconfig-retired, namespace: kcp-system, labels: {operator.kyma-project.io/cluster-name: retired}}
stringData: {config: not a real kubeconfig}
---
# For heartbeat-check. The heartbeat chore renews the Lease of provider-aws; that of networking lapses now and then.
{kind: ControllerRegistration, metadata: {name: provider-aws}, spec: {resources: [{kind: Worker, type: aws}]}}
---
kind: ControllerInstallation
metadata: {name: provider-aws}
spec: {registrationRef: {name: provider-aws}, seedRef: {name: demo}}
---
kind: Worker
metadata: {name: checkout, namespace: shoot--kyma-dev--checkout}
spec: {type: aws}
status: {conditions: [{type: EveryNodeReady, status: "True"}]}
---
{kind: ControllerRegistration, metadata: {name: networking}, spec: {resources: [{kind: Network, type: calico}]}}
---
kind: ControllerInstallation
metadata: {name: networking}
spec: {registrationRef: {name: networking}, seedRef: {name: demo}}
---
kind: Network
metadata: {name: checkout, namespace: shoot--kyma-dev--checkout}
spec: {type: calico}
status: {conditions: [{type: SystemComponentsHealthy, status: "True"}]}
