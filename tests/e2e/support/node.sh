#!/usr/bin/env bash
# A throwaway one-node Kubernetes that runs real Pods, with no Docker. It lives in namespaces of its own, under a range
# of unprivileged users. So it has no route out, and can change no cgroup, sysctl or firewall rule of the machine.
# With no cgroups, the limits of a Pod are not enforced. It has no DNS, and no NetworkPolicy.
#
#   node.sh can-run                   says why not, and fails, if this machine can't
#   node.sh up DIR BIN                starts it, with the programs of Kubernetes in the folder BIN
#   node.sh image DIR NAME BINARY     builds an image as the Dockerfile does, and gives it to the node
#   node.sh kill DIR CONTAINER        sends SIGKILL to a container
#   node.sh down DIR                  stops it and all its Pods
#
# Every user must be able to reach DIR. It holds client-ca.crt, and gets pid, token, certs/apiserver.crt and the logs.
set -euo pipefail
first_id=200000
address=10.99.0.1 # It exists only in the node's own network.
PATH=$PATH:/usr/sbin
if [ "$1" != can-run ]; then cd "$2" && dir=$PWD; fi

refuse() {
  echo "$1" >&2
  exit 1
}
start() { "${@:2}" </dev/null >"$1.log" 2>&1 & }
await() {
  for _ in $(seq 600); do
    "${@:2}" >/dev/null 2>&1 && return
    sleep 0.3
  done
  refuse "$1 did not get ready: $(tail -n 5 ./*.log)"
}
kubectl_on_node() { nsenter -t "$(cat pid)" --net bin/kubectl --kubeconfig kubeconfig --cache-dir cache "$@"; }
ctr_on_node() { nsenter -t "$(cat pid)" --user --mount --pid ctr -a /run/containerd/containerd.sock -n k8s.io "$@"; }

# build NAME FOLDER CONFIG...: no base image can be pulled here, so the folder is the whole file system.
build() {
  local buildah=(buildah --root "$dir/images" --runroot "$dir/images-run" --storage-driver vfs) draft
  draft=$("${buildah[@]}" from scratch)
  "${buildah[@]}" copy --quiet "$draft" "$2" /
  "${buildah[@]}" config "${@:3}" "$draft"
  "${buildah[@]}" commit --quiet --rm "$draft" "docker-archive:$2.tar:$1"
  ctr_on_node images import - <"$2.tar"
  rm -r "$2" "$2.tar"
}

write_configs() {
  openssl genrsa -out accounts.key 2048 2>/dev/null
  openssl rand -hex 16 >token
  echo "$(cat token),admin,1,system:masters" >tokens.csv
  cat >kubeconfig <<CONFIG
current-context: node
clusters: [{name: node, cluster: {server: "https://$address:6443", certificate-authority: certs/apiserver.crt}}]
users: [{name: admin, user: {token: "$(cat token)"}}]
contexts: [{name: node, context: {cluster: node, user: admin}}]
CONFIG
  cat >containerd.toml <<CONFIG
version = 2
root = "$dir/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/busybox:1"
disable_cgroup = true
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {bin_dir = "/usr/lib/cni", conf_dir = "$dir/cni"}
CONFIG
  mkdir cni
  cat >cni/pods.conflist <<CONFIG
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isGateway": true,
  "hairpinMode": true, "ipam": {"type": "host-local", "subnet": "10.99.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
CONFIG
  cat >kubelet.yaml <<CONFIG
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
resolvConf: ""
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
CONFIG
}

case $1 in
can-run)
  [ "$(id -u)" = 0 ] || refuse "the node needs root"
  unshare --user --map-root-user --net --mount --pid --fork --mount-proc true 2>/dev/null ||
    refuse "the kernel gives no user namespaces"
  ;;
up)
  mkdir bin
  for program in etcd kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl; do
    ln -L "$3/$program" bin/ 2>/dev/null || cp "$3/$program" bin/
  done
  cp "$0" node.sh
  write_configs
  chown "$first_id:$first_id" . ./*.* kubeconfig cni
  setsid unshare --user --net --mount --uts --ipc --pid --fork --kill-child --mount-proc \
    bash -c 'until grep -q . /proc/self/gid_map; do sleep 0.1; done; exec sleep infinity' </dev/null >init.log 2>&1 &
  outer=$!
  await "the namespaces" pgrep -P "$outer"
  pgrep -P "$outer" >pid
  for map in uid_map gid_map; do echo "0 $first_id 65536" >"/proc/$(cat pid)/$map"; done
  nsenter -t "$(cat pid)" --user --net --mount --uts --ipc --pid bash "$dir/node.sh" boot "$dir"
  install -D "$(command -v busybox)" busybox/busybox
  build localhost/busybox:1 busybox --entrypoint '["/busybox", "sleep", "inf"]'
  await "the node" kubectl_on_node wait --for=condition=Ready node/node --timeout=1s
  await "the controllers" kubectl_on_node get configmap kube-root-ca.crt
  ;;
boot)
  export PATH=$dir/bin:/usr/sbin:/usr/bin HOME=$dir
  for folder in /run /var/lib /var/log /opt /usr/libexec; do mount -t tmpfs tmpfs "$folder"; done
  mount --make-rshared /
  hostname node
  ip link set lo up
  ip link add node type bridge
  ip address add "$address/24" dev node
  ip link set node up
  ip route add default dev node # The addresses of Services need a route.
  start etcd etcd --data-dir etcd --unsafe-no-fsync
  start containerd containerd --config containerd.toml
  start apiserver kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address "$address" --cert-dir certs \
    --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
    --service-account-issuer https://kubernetes.default.svc --token-auth-file tokens.csv --client-ca-file client-ca.crt \
    --authorization-mode RBAC --service-cluster-ip-range 10.99.2.0/24 --kubelet-preferred-address-types InternalIP
  await "the API server" kubectl --kubeconfig kubeconfig get --raw /readyz
  start controllers kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
    --root-ca-file certs/apiserver.crt --service-account-private-key-file accounts.key --use-service-account-credentials
  start scheduler kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
  start kubelet kubelet --kubeconfig "$dir/kubeconfig" --config kubelet.yaml --node-ip "$address"
  start proxy kube-proxy --kubeconfig kubeconfig --proxy-mode nftables --cluster-cidr 10.99.1.0/24 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
  ;;
image)
  root=$(mktemp -d -p "$dir")
  chmod 755 "$root"
  install -D "$4" "$root/usr/local/bin/kubechore"
  for file in $(ldd "$4" | grep -o '/[^ ]*') /etc/ssl/certs/ca-certificates.crt; do install -D "$file" "$root$file"; done
  build "$3" "$root" --user 65532:65532 --entrypoint '["/usr/local/bin/kubechore"]' --cmd serve
  ;;
kill) ctr_on_node tasks kill --signal KILL "$3" ;;
down) [ ! -f pid ] || kill -KILL "$(cat pid)" ;;
esac
