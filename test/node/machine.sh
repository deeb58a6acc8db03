#!/bin/sh
# The node: containerd and a kubelet, as an unprivileged user in namespaces of their own. As real
# root, a kubelet would rewrite the host's sysctls and cgroups.
#
# machine.ts runs this from the node's directory. Each stage ends by becoming the next.
set -eu
cd "$(dirname "$0")"

case $1 in
  join-cgroup)
    echo $$ >"$CGROUP/cgroup.procs"
    # Until machine.ts has mapped its ids, the new user cannot even read this file.
    await_ids='until grep -q . /proc/self/gid_map; do sleep 0.05; done; exec "$@"'
    exec unshare --user --keep-caps sh -c "$await_ids" sh "$0" isolate
    ;;

  isolate)
    if [ "$CONTAINERD_MAJOR" -ge 2 ]; then
      exec setpriv --reuid=0 --regid=0 --clear-groups unshare --cgroup "$0" delegate
    fi
    exec setpriv --reuid=0 --regid=0 --clear-groups \
      unshare --cgroup --ipc --mount --net --uts --pid --fork --kill-child --mount-proc "$0" boot
    ;;

  # containerd 2 has no disable_cgroup, so its containers need the cgroup controllers. A cgroup
  # can hand them down only while it holds no process itself.
  delegate)
    mkdir "$CGROUP/init"
    echo $$ >"$CGROUP/init/cgroup.procs"
    controllers=$(cat "$CGROUP/cgroup.controllers")
    for controller in $controllers; do
      echo "+$controller" >"$CGROUP/cgroup.subtree_control"
    done
    exec unshare --ipc --mount --net --uts --pid --fork --kill-child --mount-proc "$0" boot
    ;;

  boot)
    hostname node
    mount --make-rshared /
    mount -t sysfs none /sys
    mount -t cgroup2 none /sys/fs/cgroup
    for private in /opt /run /var/lib /var/log; do
      mount -t tmpfs none $private
    done

    # This network has no interface that leads out of it.
    ip link set lo up
    ip link add control-plane up type bridge
    ip address add "$API_ADDRESS/32" dev control-plane

    import_flag=
    if [ "$CONTAINERD_MAJOR" -ge 2 ]; then
      # Otherwise ctr 2 uses the transfer service, which does not unpack for the native
      # snapshotter. ctr 1.6 has no such flag.
      import_flag=--local
      mkdir /opt/cni
      ln -s "$CNI_PLUGINS" /opt/cni/bin
    fi

    containerd --config containerd.toml >containerd.log 2>&1 &
    until [ -S /run/containerd/containerd.sock ]; do
      kill -0 $! || { cat containerd.log; exit 1; }
      sleep 0.05
    done
    for archive in images/*.tar; do
      ctr --namespace k8s.io images import --snapshotter native ${import_flag:+"$import_flag"} "$archive"
    done
    touch booted

    until [ -e kubeconfig ]; do sleep 0.05; done
    ./kubelet --config kubelet.json --kubeconfig kubeconfig --node-ip "$API_ADDRESS" \
      >kubelet.log 2>&1 &
    # As process 1, this shell also collects orphans while it waits.
    wait $!
    ;;
esac
