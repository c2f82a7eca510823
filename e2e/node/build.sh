#!/bin/bash
# Inside sandbox.sh. build.sh TAG ARCHIVE [buildah's options] CONTEXT: builds an image with no network.
set -euo pipefail
[[ $(hostname) == node && -n ${RUN:-} ]] || { echo "e2e: not in the sandbox" >&2; exit 1; }
tag=$1 archive=$2
shift 2

export CONTAINERS_REGISTRIES_CONF=$RUN/registries.conf CONTAINERS_CONF=$RUN/containers.conf
: >"$CONTAINERS_REGISTRIES_CONF"
# buildah looks for netavark even when a build has no network.
printf '[engine]\nhelper_binaries_dir = ["%s"]\n' "$STATE/tools/usr/lib/podman" >"$CONTAINERS_CONF"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$RUN/policy.json"
policy=(--signature-policy "$RUN/policy.json")

buildah() { command buildah --root "$STATE/buildah" --runroot /run/buildah --storage-driver overlay "$@"; }
save() {
    rm -f "$2.part"
    buildah push -q "${policy[@]}" "$1" "docker-archive:$2.part:$1"
    mv "$2.part" "$2"
}
from_scratch() {  # TAG SOURCE PLACE [buildah config's options]
    local container
    container=$(buildah from "${policy[@]}" scratch)
    buildah copy -q "$container" "$2" "$3"
    buildah config "${@:4}" "$container"
    buildah commit -q --rm "${policy[@]}" "$container" "$1"
}

if [[ ! -e $STATE/pause.tar ]]; then
    from_scratch localhost/pause:1 "$STATE/tools/usr/bin/catatonit" /pause --entrypoint '["/pause","-P"]' --user 65535:65535
    save localhost/pause:1 "$STATE/pause.tar"
fi
# Under this name, so that the Dockerfiles are used as they stand.
if ! buildah inspect --type image localhost/python:3.13-slim &>/dev/null; then
    from_scratch localhost/python:3.13-slim "$STATE/rootfs" / --cmd python3 \
        --env PATH=/usr/local/bin:/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin --env AWS_EC2_METADATA_DISABLED=true
fi

# Without CAP_SYS_RESOURCE no limit can be raised, and buildah would try.
buildah build "${policy[@]}" --isolation chroot --pull=never --volume "$STATE/wheels:/wheels:ro" \
    --ulimit "nofile=$(ulimit -Hn):$(ulimit -Hn)" --ulimit "nproc=$(ulimit -Hu):$(ulimit -Hu)" \
    --tag "$tag" "$@" >/var/log/build.log 2>&1 || { tail -n 30 /var/log/build.log >&2; exit 1; }
save "$tag" "$archive"
buildah rmi "$tag" >/dev/null
buildah rmi --prune >/dev/null
