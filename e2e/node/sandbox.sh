#!/bin/bash
# sandbox.sh COMMAND...: runs it in new network, mount, pid, ipc, uts and cgroup namespaces, where only $STATE is
# writable. When the command ends so does pid 1, and the kernel ends every process, mount and link in there.
set -euo pipefail
export RUN=${STATE:?}/run

if [[ $1 != --inside ]]; then
    groups=() child=
    finish() {
        trap '' TERM INT HUP
        if [[ -n $child ]]; then  # unshare ignores SIGTERM
            kill -KILL "$child" 2>/dev/null || true
            wait "$child" 2>/dev/null || true
        fi
        for group in "${groups[@]}"; do
            for _ in {1..300}; do
                find "$group" -depth -type d -exec rmdir {} + 2>/dev/null && break
                sleep 0.1
            done
            [[ ! -d $group ]] || echo "e2e: could not remove $group" >&2
        done
        rm -rf "$RUN"/{var-lib,tmp,etcd,home}
    }
    rm -rf "$RUN"
    mkdir -p "$RUN"/{var-lib,log,tmp,home}
    trap finish EXIT
    trap 'exit 143' TERM INT HUP

    # Below the caller's own cgroup in each hierarchy, so that the caller's limits still hold.
    while IFS=: read -r _ name path; do
        name=${name#name=}
        parent=/sys/fs/cgroup/${name:-unified}${path%/}
        group=$parent/windvane-node-$$
        mkdir "$group"
        groups+=("$group")
        case ,$name, in
        *,cpuset,*) for file in cpuset.cpus cpuset.mems; do cat "$parent/$file" >"$group/$file"; done ;;
        *,cpu,*) echo 550 >"$group/cpu.shares" ;;  # nice does not count between cgroups
        esac
    done </proc/self/cgroup

    (
        for group in "${groups[@]}"; do echo $BASHPID >"$group/cgroup.procs"; done
        exec unshare --net --mount --pid --ipc --uts --cgroup --fork --kill-child --mount-proc \
            "$STATE/tools/usr/bin/catatonit" -- "$0" --inside "$@"
    ) <&0 &
    child=$! status=0
    wait $child || status=$?
    child=
    exit $status
fi

shift
[[ $PPID == 1 ]] || { echo "e2e: not in the namespaces" >&2; exit 1; }
hostname node
mount -n -t tmpfs tmpfs /run  # first, and with -n, or mount keeps its notes in the machine's /run
mapfile -t disks < <(findmnt --real --list --noheadings --output TARGET)
mount --bind "$STATE" "$STATE"
for disk in / "${disks[@]}"; do
    if [[ $disk != "$STATE" ]] && mountpoint -q "$disk"; then mount -o remount,bind,ro "$disk"; fi
done
mount -t tmpfs tmpfs /dev/shm
mount -t tmpfs tmpfs /var/cache  # without it, buildah does not know the images that it has
mount --bind "$RUN/var-lib" /var/lib
mount --bind "$RUN/log" /var/log

umount -R /sys
mount -t sysfs -o ro sysfs /sys
mount -t tmpfs tmpfs /sys/fs/cgroup
# Only the hierarchies that exist: to name another would create it for the whole machine.
while IFS=: read -r _ name _; do
    folder=/sys/fs/cgroup/${name#name=}
    case $name in
    "") mount --mkdir -t cgroup2 cgroup2 "${folder}unified" ;;
    name=*) mount --mkdir -t cgroup -o "none,$name" cgroup "$folder" ;;
    *) mount --mkdir -t cgroup -o "$name" cgroup "$folder" ;;
    esac
done </proc/self/cgroup

mount --bind /proc/sys /proc/sys
mount --bind /proc/sys/net /proc/sys/net  # these belong to the namespace
mount -o remount,bind,ro /proc/sys
mount --make-rshared /  # unshare made them private, so they are shared only in here
ip link set lo up

export HOME=$RUN/home TMPDIR=$RUN/tmp LD_LIBRARY_PATH=$STATE/tools/usr/lib/x86_64-linux-gnu
exec "$@"
