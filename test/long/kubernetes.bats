#!/usr/bin/env bats
# conf/kubernetes on a real one-node cluster: bats test/long/kubernetes.bats
# The tests run in order. The node has containerd 2, or with OLD_ENGINES=1, Debian 12's.
# shellcheck disable=SC2016 # a container's shell expands these

load ../e2e/helpers
load ../e2e/servers
load ../e2e/tools
load ../e2e/runtime

on_node() {
    nsenter --target "$NODE" --all --root --wdns="$T" env -i HOME=/root "KUBECONFIG=$T/kubeconfig" \
        "PATH=$(engine_path):$TOOLS/kubernetes/bin" "$@"
}

# starts NAME ARGUMENT...: on the node, which ends it.
starts() {
    on_node sh -c '"$@" >>"$0.log" 2>&1 & echo $! >"$0.pid"' "$1" "$@" 3>&-
}

kubectl() {
    on_node kubectl "$@"
}

patiently() {
    eventually "$@" || eventually "$@" || eventually "$@"
}

kernel_settings() {
    grep . /proc/sys/vm/{overcommit_memory,panic_on_oom} /proc/sys/kernel/{panic,panic_on_oops,keys/root_max*}
}

# The DaemonSets' image, with a package of the programs in the build folder.
build_image() {
    cp -r "$REPO/conf/kubernetes" recipe
    mkdir -p package/{DEBIAN,usr/bin,usr/libexec/carrelfs,usr/share}
    find "$BUILD/fs" -maxdepth 1 -type f -name 'carrelfs*' -exec cp -t package/usr/libexec/carrelfs {} +
    mv package/usr/libexec/carrelfs/carrelfs{,-runtime,-verify} package/usr/bin/
    cp -r "$REPO/conf" package/usr/share/carrelfs
    printf '%s\n' 'Package: carrelfs' 'Version: 0' 'Architecture: all' 'Maintainer: none' 'Description: none' >package/DEBIAN/control
    dpkg-deb -Znone --build package recipe/carrelfs_0.deb
    start_namespace
    start_podman
    podman_with_no_flag --runtime runc build --quiet --squash-all --pull-never --signature-policy "$T/policy.json" --from "$IMAGE" \
        --tag registry.example/carrelfs-node recipe
    podman save --quiet --output node-image.tar registry.example/carrelfs-node
    stop_engines
    unset NAMESPACE
}

start_node() {
    local version=3 images='"io.containerd.cri.v1.images".pinned_images' sandbox=sandbox cri=io.containerd.cri.v1.runtime
    [ -n "${NEWER_ENGINES:-}" ] || version=2 cri=io.containerd.grpc.v1.cri images='"io.containerd.grpc.v1.cri"' sandbox=sandbox_image
    mkdir pod-network
    echo '{"cniVersion": "0.4.0", "name": "pods", "type": "bridge", "bridge": "outside",
        "ipam": {"type": "host-local", "ranges": [[{"subnet": "192.0.2.0/24", "rangeStart": "192.0.2.10"}]]}}' >pod-network/pods.conf
    {
        printf '%s\n' "version = $version" "[plugins.$images]" "$sandbox = \"$IMAGE\""
        [ $version = 2 ] || echo "[plugins.\"$cri\"]"
        printf '%s\n' 'restrict_oom_score_adj = true' 'disable_apparmor = true' \
            "cni = {bin_dir = \"$ENGINES/usr/lib/cni\", conf_dir = \"$T/pod-network\"}"
    } >containerd.toml
    env -i "PATH=$(engine_path)" unshare --mount --propagation private --net --pid --uts --ipc --fork --kill-child \
        "$REPO/test/long/kubernetes-node" "$T" >node.log 2>&1 3>&- &
    eventually test -e node-ready
    NODE=$(pgrep -P $!)
    export NODE
    # Nothing starts unless the kernel's settings are out of its reach.
    on_node sh -ec 'test -z "$(find /proc/sys /sys/module /sys/kernel -type f -writable 2>/dev/null)"'
    eventually on_node ctr version
    on_node ctr --namespace k8s.io image import "$ENGINES/image.tar"
    on_node ctr --namespace k8s.io image import node-image.tar
}

start_cluster() {
    openssl genrsa -out accounts.key 2048
    echo 'secret,admin,0,system:masters' >tokens
    kubectl config set-cluster one --server https://127.0.0.1:6443 --insecure-skip-tls-verify
    kubectl config set-credentials admin --token secret
    kubectl config set-context one --cluster one --user admin
    kubectl config use-context one
    starts etcd --data-dir /var/lib/etcd
    starts kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir /run/api --token-auth-file tokens \
        --allow-privileged --service-cluster-ip-range 10.96.0.0/24 --service-account-issuer https://node \
        --service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
        --kubelet-preferred-address-types InternalIP --advertise-address 192.0.2.1
    patiently kubectl get --raw /readyz
    starts kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 \
        --controllers daemonset-controller,serviceaccount-controller,node-lifecycle-controller,root-ca-certificate-publisher-controller
    starts kube-scheduler --kubeconfig kubeconfig --leader-elect=false --secure-port 0
    jq -n '{apiVersion: "kubelet.config.k8s.io/v1beta1", kind: "KubeletConfiguration",
        authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}, authorization: {mode: "AlwaysAllow"},
        cgroupsPerQOS: false, enforceNodeAllocatable: [], failSwapOn: false, failCgroupV1: false, oomScoreAdj: 0,
        protectKernelDefaults: true, makeIPTablesUtilChains: false, imageGCHighThresholdPercent: 100,
        evictionHard: {"memory.available": "1Mi"}}' >kubelet.json
    start_kubelet
    patiently kubectl wait --for condition=Ready node/node --timeout 10s
}

start_kubelet() {
    starts kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip 192.0.2.1
}

# start_fixture runs its servers on the node's network.
exec_fixture() {
    exec nsenter --target "$NODE" --net /usr/bin/python3 "$@"
}

setup_file() {
    runtime_setup
    uses_tool kubernetes micromamba create --quiet --yes --prefix "$TOOLS/kubernetes" -c conda-forge \
        kubernetes-node kubernetes-server kubernetes-client etcd
    kernel_settings >settings-before
    build_image
    [ -n "${OLD_ENGINES:-}" ] || uses_newer_engines
    export NEWER_ENGINES
    start_node
    servers_setup
    start_fixture oci_registry "$T/oci"
    export BASES=$ADDRESS/base:current
    start_made_up_npm
    configure '{}'
    start_cluster
}

teardown_file() {
    if [ -n "${NODE:-}" ]; then
        kubectl delete daemonsets,pods --all --all-namespaces --grace-period 1 --timeout 60s || true
        [ -z "${KEEP_LOGS:-}" ] || cp "$T"/*.log "$KEEP_LOGS"
        kill -KILL "$NODE"
        wait_for has_ended "$NODE"
    fi
    stop_engines
    servers_teardown
    kernel_settings | diff "$T/settings-before" -
    common_teardown
}

inside() {
    kubectl exec --namespace agents "$1" -- sh -ec "$2"
}

@test "the DaemonSets install the runtime and pull the base" {
    mkdir seed
    echo pulled >seed/mark
    publisher base import seed
    publisher key export >recipe/publisher.pem
    nsenter --target "$NODE" --net carrelfs base push "$BASES" --plain-http --store "$T/publisher"
    cp "$CARRELFS_CONFIG" recipe/config.json
    sed -i 's/# - /- /' recipe/kustomization.yaml
    sed -i "s|registry.example/carrelfs/base:current|$BASES|; s|value: \"\"|value: --plain-http|" recipe/pull.yaml
    kubectl apply --kustomize recipe --warnings-as-errors
    kubectl rollout status --namespace carrelfs daemonset/carrelfs-node --timeout 120s ||
        { kubectl logs --namespace carrelfs daemonset/carrelfs-node --container install && false; }
    patiently cmp -s publisher/current "$CARRELFS_STORE/current"
    on_node carrelfs doctor --engine-config /etc/containerd/config.toml --engine-config recipe/runtime-class.yaml |
        grep "^ok *harness"
}

@test "two pods install with no egress, share the download, and cannot see each other" {
    local pod
    for pod in first second; do
        kubectl run $pod --namespace agents --image "$IMAGE" --image-pull-policy Never --overrides '{"spec":
            {"runtimeClassName": "carrelfs", "securityContext": {"runAsUser": 1000}, "terminationGracePeriodSeconds": 1}}'
    done
    kubectl wait --namespace agents --for condition=Ready pod/first pod/second --timeout 180s
    local install='cd /tmp; npm install --no-audit --fetch-retries=0 big-one; test -s node_modules/big-one/data'
    inside first "grep pulled /cache/mark; $install; echo hello >/cache/note"
    inside second 'test ! -e /cache/note; if grep -r big-one /cache; then exit 1; fi'
    inside second "$install"
    [ "$(transfers_of big-one)" = 1 ]

    inside first 'httpd -p 8000 -h /cache; wget -qO- http://127.0.0.1:8000/note'
    local target
    for target in "$(kubectl get --namespace agents pod/first -o 'jsonpath={.status.podIP}') 8000" "192.0.2.1 6443"; do
        run ! inside second "nc -w 3 $target </dev/null"
        [[ $output == *unreachable* ]]
    done
}

@test "the pods keep their caches and gateways through a restart of the kubelet" {
    on_node sh -c 'kill $(cat kubelet.pid); while kill -0 $(cat kubelet.pid); do sleep 0.2; done'
    start_kubelet
    patiently inside first true
    inside first 'grep hello /cache/note; cd /tmp; npm install --no-audit --fetch-retries=0 later'
    [ "$(kubectl get --namespace agents pods -o 'jsonpath={..restartCount}')" = "0 0" ]
}

has_no_view() {
    [ "$(on_node carrelfs view list --json | jq length)" = 0 ]
}

@test "the node serves its metrics, and the pods' views go with the pods" {
    pod_ip=$(kubectl get --namespace carrelfs pods --selector app=carrelfs-node -o 'jsonpath={..podIP}')
    on_node curl -fsS "http://$pod_ip:9847/metrics.txt" | grep '^carrelfs_'
    run ! has_no_view
    kubectl delete --namespace agents pods --all
    patiently has_no_view
}
