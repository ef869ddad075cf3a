kube("configmaps", event.namespace).delete(event.name);
