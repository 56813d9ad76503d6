#!/usr/bin/env bash
# A real API server takes every manifest, and admits their pods to a namespace that has a quota and
# Pod Security's `restricted` level. There is no kubelet, so no pod runs.
#   MANIFEST_SCHEMA     api/json-schema/schema.json from Numaflow's repository, to derive CRDs from
#   NUMAFLOW_CRDS       in its place, a file or a directory with the real CRDs
#   KUBERNETES_PREFIX   a conda environment that already has the three packages below
set -euo pipefail
source .ci/lib.sh
apt_install jq openssl
scratch=$(mktemp -d)
trap '{ jobs -p | xargs -r kill -KILL; wait; } 2>/dev/null; rm -rf "$scratch"' EXIT

if [ -z "${KUBERNETES_PREFIX:-}" ]; then
  command -v micromamba >/dev/null || fail "install micromamba, or set KUBERNETES_PREFIX"
  KUBERNETES_PREFIX=$scratch/kubernetes
  micromamba create -q -y -p "$KUBERNETES_PREFIX" --override-channels -c conda-forge \
    'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd
fi
bin=$KUBERNETES_PREFIX/bin

free_port() {
  python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])'
}

await() {
  local end=$((SECONDS + 180))
  until "$@" &>/dev/null; do
    [ $SECONDS -lt $end ] || fail "$(tail "$scratch"/*.log)"$'\n'"gave up waiting for: $*"
    sleep 0.5
  done
}

etcd=http://127.0.0.1:$(free_port)
peer=http://127.0.0.1:$(free_port)
"$bin/etcd" --data-dir "$scratch/etcd" --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
  --listen-peer-urls "$peer" --initial-advertise-peer-urls "$peer" --initial-cluster "default=$peer" \
  &>"$scratch/etcd.log" &

port=$(free_port)
token=$(openssl rand -hex 16)
echo "$token,admin,admin,system:masters" >"$scratch/tokens.csv"
openssl genrsa -out "$scratch/accounts.key" 2048 2>/dev/null
"$bin/kube-apiserver" --etcd-servers "$etcd" --cert-dir "$scratch/certs" \
  --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" \
  --endpoint-reconciler-type none --service-cluster-ip-range 10.0.0.0/24 \
  --token-auth-file "$scratch/tokens.csv" --authorization-mode RBAC \
  --service-account-issuer test --service-account-key-file "$scratch/accounts.key" \
  --service-account-signing-key-file "$scratch/accounts.key" &>"$scratch/apiserver.log" &

# It reads no configuration, so that it cannot reach a cluster of the user's.
kubectl() {
  "$bin/kubectl" --kubeconfig /dev/null --cache-dir "$scratch/cache" --namespace guarded \
    --server "https://127.0.0.1:$port" --certificate-authority "$scratch/certs/apiserver.crt" \
    --token "$token" --request-timeout 1m --warnings-as-errors "$@"
}
await kubectl get --raw /readyz

schema=${MANIFEST_SCHEMA:-../shared/manifest.schema.json}
checks_fields=true
if [ -n "${NUMAFLOW_CRDS:-}" ]; then
  kubectl create --warnings-as-errors=false -f "$NUMAFLOW_CRDS"
elif [ -n "${MANIFEST_SCHEMA:-}" ] || [ -f "$schema" ]; then
  python3 .ci/tools/numaflow_crds.py "$schema" | kubectl create -f -
else
  echo "SKIPPED: the check of Numaflow's own fields, because MANIFEST_SCHEMA is not set"
  checks_fields=false
  python3 .ci/tools/numaflow_crds.py | kubectl create -f -
fi
await kubectl get monovertices,pipelines

# In a cluster, controllers would add the service account and the quota's status.
kubectl create namespace guarded
kubectl label namespace guarded pod-security.kubernetes.io/{enforce,warn}=restricted
kubectl create serviceaccount default
kubectl create quota requests --hard requests.cpu=100,requests.memory=100Gi
kubectl patch quota requests --subresource status --type merge --patch '{"status": {
  "hard": {"requests.cpu": "100", "requests.memory": "100Gi"},
  "used": {"requests.cpu": "0", "requests.memory": "0"}}}'

# Applies manifests and creates their pods. The arguments after the first go to both.
admit() {
  kubectl apply --validate=strict --output json -f "$1" "${@:2}" >"$scratch/applied.json" &&
    python3 .ci/tools/numaflow_pods.py <"$scratch/applied.json" |
    kubectl create --validate=strict -f - "${@:2}"
}

for name in my_sink null; do
  # YAML would read the second name, if it were bare, as no string.
  "$CARGO_TARGET_DIR/debug/udsink" new "$scratch/$name" 2>/dev/null
done
mkdir "$scratch/manifests"
for file in examples/*/*.yaml "$scratch"/{my_sink,null}/*.yaml; do
  cp "$file" "$scratch/manifests/$(basename "$(dirname "$file")").$(basename "$file")"
done
admit "$scratch/manifests"

echo "Every claim that a pod mounts is in some manifest"
kubectl get pods --output json >"$scratch/pods.json"
mapfile -t claims < <(jq -r '[.. | .claimName? // empty] | unique[]' "$scratch/pods.json")
kubectl get persistentvolumeclaims --output name "${claims[@]}"

# Fails unless an example's manifest is refused after an edit, with the text that comes last.
caught() {
  echo "Refused: $3"
  sed -e "$2" -e 's/^  name: example-/  name: edited-/' "examples/$1/manifest.yaml" >"$scratch/edited.yaml"
  refuses "$3" admit "$scratch/edited.yaml" --dry-run=server
}

caught log '/seccompProfile/d' 'violates PodSecurity "restricted:latest": seccompProfile'
caught log '/^        securityContext/d' 'container "udsink" must set securityContext.capabilities'
caught log '/daemonTemplate/,+3d' '"edited-log-mv-daemon" is forbidden'
caught on-success '/initContainerTemplate/,+1d' 'container "init" must set'
caught log '/resources:/,+1d' 'must specify requests.cpu for: udsink'
caught on-success 's/9092/9091/' 'duplicate port'
caught on-success 's/{name: dead-letters,/{name: other,/' 'Not found: "other"'
if $checks_fields; then
  caught on-success 's/onSuccess:/onSucess:/' 'unknown field "spec.vertices[1].sink.onSucess"'
  caught log 's/rpu: 5/rpu: five/' 'must be of type integer'
fi
