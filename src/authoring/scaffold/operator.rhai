// Runs when a @KIND@ or one of its children changes. It names all that should exist, and the rest is deleted.

children([#{
    kind: "ConfigMap",
    metadata: #{ name: `${event.name}-settings` },
    data: #{ "settings.yaml": to_yaml(event.object.spec ?? #{}) },
}]);
report_condition("Ready", true, "Applied");
