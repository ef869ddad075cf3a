let spec = event.object.spec;
let metadata = #{ name: event.name };
let labels = #{ "example.com/website": event.name };
let replicas = spec.replicas ?? 1;

let container = #{
    name: "web",
    image: spec.image ?? "nginx:1.29",
    ports: [#{ containerPort: 80 }],
    resources: #{ requests: #{ cpu: "0.1", memory: "32Mi" } },
    volumeMounts: [#{ name: "page", mountPath: "/usr/share/nginx/html" }],
};
let template = #{
    // A new page makes new Pods.
    metadata: #{ labels: labels, annotations: #{ "example.com/page": sha256(spec.html) } },
    spec: #{ containers: [container], volumes: [#{ name: "page", configMap: metadata }] },
};
let wanted = [
    #{ kind: "ConfigMap", metadata: metadata, data: #{ "index.html": spec.html } },
    #{ kind: "Deployment", metadata: metadata,
       spec: #{ replicas: replicas, selector: #{ matchLabels: labels }, template: template } },
];
if spec.expose ?? true {
    wanted.push(#{ kind: "Service", metadata: metadata, spec: #{ selector: labels, ports: [#{ port: 80 }] } });
}

let deployment = children(wanted)[1];
let ready = deployment.status?.readyReplicas ?? 0;
let is_ready = ready == replicas && (deployment.status?.updatedReplicas ?? 0) == replicas
    && deployment.status?.observedGeneration == deployment.metadata.generation;
let reason = if is_ready { "Serving" } else { "RollingOut" };
report_status(#{
    readyReplicas: ready,
    conditions: [#{ type: "Ready", status: is_ready, reason: reason, message: `${ready} of ${replicas} are up` }],
});
