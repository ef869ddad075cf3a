//! The resources that every cluster has, for work that needs no discovery.

use super::ResourceName;
use crate::diagnostic::closest;

#[derive(Debug)]
pub struct Builtin {
    pub plural: &'static str,
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    pub short_name: &'static str,
    pub namespaced: bool,
}

type Text = &'static str;

const fn namespaced(plural: Text, group: Text, version: Text, kind: Text, short_name: Text) -> Builtin {
    Builtin { plural, group, version, kind, short_name, namespaced: true }
}

const fn global(plural: Text, group: Text, version: Text, kind: Text, short_name: Text) -> Builtin {
    Builtin { plural, group, version, kind, short_name, namespaced: false }
}

/// Files are checked against these alone, so that none which loaded before is refused. The core group is complete.
#[rustfmt::skip]
pub const COMMON: &[Builtin] = &[
    namespaced("bindings", "", "v1", "Binding", ""),
    global("componentstatuses", "", "v1", "ComponentStatus", "cs"),
    namespaced("configmaps", "", "v1", "ConfigMap", "cm"),
    namespaced("endpoints", "", "v1", "Endpoints", "ep"),
    namespaced("events", "", "v1", "Event", "ev"),
    namespaced("limitranges", "", "v1", "LimitRange", "limits"),
    global("namespaces", "", "v1", "Namespace", "ns"),
    global("nodes", "", "v1", "Node", "no"),
    namespaced("persistentvolumeclaims", "", "v1", "PersistentVolumeClaim", "pvc"),
    global("persistentvolumes", "", "v1", "PersistentVolume", "pv"),
    namespaced("pods", "", "v1", "Pod", "po"),
    namespaced("podtemplates", "", "v1", "PodTemplate", ""),
    namespaced("replicationcontrollers", "", "v1", "ReplicationController", "rc"),
    namespaced("resourcequotas", "", "v1", "ResourceQuota", "quota"),
    namespaced("secrets", "", "v1", "Secret", ""),
    namespaced("serviceaccounts", "", "v1", "ServiceAccount", "sa"),
    namespaced("services", "", "v1", "Service", "svc"),
    global("mutatingwebhookconfigurations", "admissionregistration.k8s.io", "v1", "MutatingWebhookConfiguration", ""),
    global("validatingwebhookconfigurations", "admissionregistration.k8s.io", "v1", "ValidatingWebhookConfiguration", ""),
    global("customresourcedefinitions", "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "crd"),
    namespaced("daemonsets", "apps", "v1", "DaemonSet", "ds"),
    namespaced("deployments", "apps", "v1", "Deployment", "deploy"),
    namespaced("replicasets", "apps", "v1", "ReplicaSet", "rs"),
    namespaced("statefulsets", "apps", "v1", "StatefulSet", "sts"),
    namespaced("horizontalpodautoscalers", "autoscaling", "v2", "HorizontalPodAutoscaler", "hpa"),
    namespaced("cronjobs", "batch", "v1", "CronJob", "cj"),
    namespaced("jobs", "batch", "v1", "Job", ""),
    global("certificatesigningrequests", "certificates.k8s.io", "v1", "CertificateSigningRequest", "csr"),
    namespaced("leases", "coordination.k8s.io", "v1", "Lease", ""),
    namespaced("endpointslices", "discovery.k8s.io", "v1", "EndpointSlice", ""),
    global("ingressclasses", "networking.k8s.io", "v1", "IngressClass", ""),
    namespaced("ingresses", "networking.k8s.io", "v1", "Ingress", "ing"),
    namespaced("networkpolicies", "networking.k8s.io", "v1", "NetworkPolicy", "netpol"),
    namespaced("poddisruptionbudgets", "policy", "v1", "PodDisruptionBudget", "pdb"),
    global("clusterrolebindings", "rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", ""),
    global("clusterroles", "rbac.authorization.k8s.io", "v1", "ClusterRole", ""),
    namespaced("rolebindings", "rbac.authorization.k8s.io", "v1", "RoleBinding", ""),
    namespaced("roles", "rbac.authorization.k8s.io", "v1", "Role", ""),
    global("priorityclasses", "scheduling.k8s.io", "v1", "PriorityClass", "pc"),
    global("storageclasses", "storage.k8s.io", "v1", "StorageClass", "sc"),
    global("volumeattachments", "storage.k8s.io", "v1", "VolumeAttachment", ""),
];

/// The rest of what Kubernetes 1.34 serves by default.
#[rustfmt::skip]
const RARE: &[Builtin] = &[
    global("validatingadmissionpolicies", "admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicy", ""),
    global("validatingadmissionpolicybindings", "admissionregistration.k8s.io", "v1", "ValidatingAdmissionPolicyBinding", ""),
    global("apiservices", "apiregistration.k8s.io", "v1", "APIService", ""),
    namespaced("controllerrevisions", "apps", "v1", "ControllerRevision", ""),
    global("selfsubjectreviews", "authentication.k8s.io", "v1", "SelfSubjectReview", ""),
    global("tokenreviews", "authentication.k8s.io", "v1", "TokenReview", ""),
    namespaced("localsubjectaccessreviews", "authorization.k8s.io", "v1", "LocalSubjectAccessReview", ""),
    global("selfsubjectaccessreviews", "authorization.k8s.io", "v1", "SelfSubjectAccessReview", ""),
    global("selfsubjectrulesreviews", "authorization.k8s.io", "v1", "SelfSubjectRulesReview", ""),
    global("subjectaccessreviews", "authorization.k8s.io", "v1", "SubjectAccessReview", ""),
    namespaced("events", "events.k8s.io", "v1", "Event", "ev"),
    global("flowschemas", "flowcontrol.apiserver.k8s.io", "v1", "FlowSchema", ""),
    global("prioritylevelconfigurations", "flowcontrol.apiserver.k8s.io", "v1", "PriorityLevelConfiguration", ""),
    global("ipaddresses", "networking.k8s.io", "v1", "IPAddress", "ip"),
    global("servicecidrs", "networking.k8s.io", "v1", "ServiceCIDR", ""),
    global("runtimeclasses", "node.k8s.io", "v1", "RuntimeClass", ""),
    global("deviceclasses", "resource.k8s.io", "v1", "DeviceClass", ""),
    namespaced("resourceclaims", "resource.k8s.io", "v1", "ResourceClaim", ""),
    namespaced("resourceclaimtemplates", "resource.k8s.io", "v1", "ResourceClaimTemplate", ""),
    global("resourceslices", "resource.k8s.io", "v1", "ResourceSlice", ""),
    global("csidrivers", "storage.k8s.io", "v1", "CSIDriver", ""),
    global("csinodes", "storage.k8s.io", "v1", "CSINode", ""),
    namespaced("csistoragecapacities", "storage.k8s.io", "v1", "CSIStorageCapacity", ""),
    global("volumeattributesclasses", "storage.k8s.io", "v1", "VolumeAttributesClass", "vac"),
];

pub fn all() -> impl Iterator<Item = &'static Builtin> {
    COMMON.iter().chain(RARE)
}

pub fn find(name: &ResourceName) -> Option<&'static Builtin> {
    all().find(|builtin| name.is(builtin.plural, builtin.group))
}

pub fn find_common(name: &ResourceName) -> Option<&'static Builtin> {
    COMMON.iter().find(|builtin| name.is(builtin.plural, builtin.group))
}

/// What a kind, a short name, a typo or a plural without its group stands for.
pub(super) fn correction(word: &str, group: &str) -> Option<&'static Builtin> {
    if COMMON.iter().any(|builtin| builtin.plural == word && builtin.group == group) || word.is_empty() {
        return None;
    }
    let candidates = || COMMON.iter().filter(|builtin| group.is_empty() || builtin.group == group);
    let alias = candidates().find(|builtin| {
        [builtin.plural, builtin.kind, builtin.short_name].iter().any(|name| name.eq_ignore_ascii_case(word))
    });
    // Other groups have resources that this table lacks, so only a core name can be called a typo.
    let typo = || {
        let core = || COMMON.iter().filter(|builtin| group.is_empty() && builtin.group.is_empty());
        let plural = closest(word, core().map(|builtin| builtin.plural))?;
        core().find(|builtin| builtin.plural == plural && word.bytes().all(|byte| byte.is_ascii_alphabetic()))
    };
    alias.or_else(typo)
}
