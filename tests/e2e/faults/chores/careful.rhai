let maps = kube("configmaps", params.namespace);
for map in maps.list() {
    maps.delete(map);
}
