#!/bin/bash
# Inside sandbox.sh. start.sh [ARCHIVE...] -- COMMAND...: starts the cluster, loads the images, runs the command.
set -euo pipefail
[[ $(hostname) == node && -n ${RUN:-} ]] || { echo "e2e: not in the sandbox" >&2; exit 1; }
archives=()
while [[ $1 != -- ]]; do archives+=("$1"); shift; done
shift
ADDRESS=10.200.0.1 PKI=$STATE/pki
export KUBECONFIG=$PKI/super-admin.conf

start() { "$@" </dev/null &>"/var/log/$1.log" & }
await() {
    local deadline=$((SECONDS + 240))
    until "$@" &>/dev/null; do
        ((SECONDS < deadline)) || { echo "e2e: gave up on '$*': see $RUN/log" >&2; exit 1; }
        sleep 0.3
    done
}

# A bridge, since the kernel may lack dummy links. A Service's address needs a route; there is no default one.
ip link add node0 type bridge
ip addr add $ADDRESS/24 dev node0
ip link set node0 up
ip route add 10.96.0.0/16 dev node0 src $ADDRESS
sysctl -qw net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1

# The kubelet insists on these machine-wide settings. It is shown plain files that hold them, and the kernel's stay.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp)
    echo "${setting#*=}" >"$file"
    mount --bind -o ro "$file" "/proc/sys/${setting%=*}"
done

mkdir "$RUN/config"
for file in "$(dirname "$0")"/config/*; do
    text=$(<"$file")
    text=${text//@STATE@/"$STATE"} text=${text//@ADDRESS@/$ADDRESS}
    echo "${text//@OPEN_FILES@/$(ulimit -Hn)}" >"$RUN/config/${file##*/}"
done

if [[ -z $(find "$PKI/done" -mtime -300 2>/dev/null) ]]; then  # the certificates last a year
    rm -rf "$PKI"
    kubeadm init phase certs all --config "$RUN/config/kubeadm.yaml" &>/var/log/kubeadm.log
    kubeadm init phase kubeconfig all --config "$RUN/config/kubeadm.yaml" --kubeconfig-dir "$PKI" &>>/var/log/kubeadm.log
    touch "$PKI/done"
fi

start etcd --data-dir "$RUN/etcd" --unsafe-no-fsync
start containerd --config "$RUN/config/containerd.toml"
start kube-apiserver --etcd-servers http://127.0.0.1:2379 --advertise-address $ADDRESS \
    --service-cluster-ip-range 10.96.0.0/16 --authorization-mode Node,RBAC --enable-admission-plugins NodeRestriction \
    --allow-privileged --client-ca-file "$PKI/ca.crt" \
    --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
    --kubelet-client-certificate "$PKI/apiserver-kubelet-client.crt" \
    --kubelet-client-key "$PKI/apiserver-kubelet-client.key" --kubelet-preferred-address-types InternalIP \
    --service-account-key-file "$PKI/sa.pub" --service-account-signing-key-file "$PKI/sa.key" \
    --service-account-issuer https://kubernetes.default.svc.cluster.local
await test -S /run/containerd/containerd.sock
(for archive in "$STATE/pause.tar" "${archives[@]}"; do ctr -n k8s.io images import "$archive" >/dev/null; done) &
loading=$!

await kubectl get --raw /readyz
kubectl create clusterrolebinding kubelet-api --clusterrole system:kubelet-api-admin \
    --user kube-apiserver-kubelet-client >/dev/null
start kubelet --config "$RUN/config/kubelet.yaml" --kubeconfig "$PKI/kubelet.conf" --node-ip $ADDRESS
start kube-controller-manager --kubeconfig "$PKI/controller-manager.conf" --leader-elect=false --secure-port 0 \
    --use-service-account-credentials --service-account-private-key-file "$PKI/sa.key" --root-ca-file "$PKI/ca.crt" \
    --flex-volume-plugin-dir /var/lib/kubelet/volume-plugins
start kube-scheduler --kubeconfig "$PKI/scheduler.conf" --leader-elect=false --secure-port 0
start coredns -conf "$RUN/config/Corefile"
await kubectl wait --for=condition=Ready node/node --timeout=2s
start kube-proxy --config "$RUN/config/proxy.yaml"

# Ready is not yet usable.
untainted() { [[ -z $(kubectl get node node -o 'jsonpath={.spec.taints}') ]]; }
routed() { [[ $(nft list table ip kube-proxy) == *default/kubernetes* ]]; }
await kubectl get serviceaccount default
await untainted
await routed
wait $loading
echo "e2e: the node is up after $SECONDS s"
NODE_ADDRESS=$ADDRESS "$@"
