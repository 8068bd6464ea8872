#!/usr/bin/env bats
# The ways that a host mounts a view: mount(8), fstab, systemd, and as a user who is not root.
# shellcheck disable=SC2016 # the inner shell expands these

load helpers
load servers

setup() {
    common_setup
    needs_fuse
    needs_root
    mkdir view
}

teardown() {
    servers_teardown
    common_teardown
}

# with_helper SCRIPT: runs it where /sbin has the mount helper.
with_helper() {
    mkdir -p sbin
    ln -sf "$BUILD/fs/carrelfs" sbin/mount.fuse.carrelfs
    unshare --mount bash -ec 'mount -t overlay overlay -o "lowerdir=$PWD/sbin:/usr/sbin" /usr/sbin
        trap "! mountpoint -q view || carrelfs umount view" EXIT
        eval "$0"' "$1"
}

# as_nobody MODE SCRIPT: runs it where /dev/fuse is a node of the test's own, with that mode.
as_nobody() {
    mkdir -p bin dev share
    cp "$BUILD"/fs/carrelfs{,-broker,-fetcher,-front,-gate,-keeper,-server} bin/
    cp -r "$REPO/conf" share/carrelfs
    chmod -R a+rX bin share
    install -d -o "$NOBODY" -g "$NOBODY" home home/{view,work}
    unshare --mount bash -ec 'mount -t tmpfs tmpfs dev
        mknod -m "$0" dev/fuse c 10 229
        mount --bind dev/fuse /dev/fuse
        cd home
        export HOME=$PWD CARRELFS_STORE=$PWD/store PATH=$PWD/../bin:/usr/bin
        exec setpriv --reuid "$NOBODY" --regid "$NOBODY" --clear-groups bash -ec "$1"' "$@"
}

@test "mount -t fuse.carrelfs mounts a view with its options" {
    run -0 with_helper 'mount -t fuse.carrelfs -o "store=$PWD/other,owner=1234:99,quota=8M" alice view
        stat -c %u:%g view; findmnt -no FSTYPE view'
    [ "$output" = $'1234:99\nfuse.carrelfs' ]
    [ "$(CARRELFS_STORE=$T/other view_field alice quota)" = 8388608 ]
}

@test "uid= and gid= name the owner, since a newer mount(8) drops owner=" {
    run -0 with_helper 'mount -t fuse.carrelfs -o gid=99,uid=1234 alice view; stat -c %u:%g view'
    [ "$output" = 1234:99 ]
    run -0 with_helper 'mount -t fuse.carrelfs -o uid=4321 alice view; stat -c %u view'
    [ "$output" = 4321 ]
    run -1 with_helper 'mount -t fuse.carrelfs -o gid=99 alice view'
    [[ $output == *"give uid= too"* ]]
}

@test "an fstab line mounts, and umount(8) loses nothing" {
    echo "alice $T/view fuse.carrelfs defaults,nofail,x-systemd.automount,max-files=50 0 0" >fstab
    run -0 with_helper 'mount --fstab fstab --all; echo kept >view/file; umount view
        until mount --fstab fstab "$PWD/view" 2>/dev/null || ((SECONDS > 60)); do sleep 0.1; done
        cat view/file'
    [ "$output" = kept ]
}

@test "the helper refuses what it cannot honour, and -f mounts nothing" {
    run -1 with_helper 'mount -t fuse.carrelfs -o ro alice view'
    [[ $output == *"option 'ro'"* ]]
    run -32 with_helper 'mount -t fuse.carrelfs -o base=0123456789ab alice view'
    with_helper 'mount -f -t fuse.carrelfs alice view'
    run -1 carrelfs view show alice
}

@test "with no helper in /sbin, mount.fuse finds the program in PATH" {
    mount.fuse3 alice "$T/view" -t fuse.carrelfs -o owner=1234
    [ "$(stat -c %u view)" = 1234 ]
}

@test "the systemd units pass systemd-analyze verify" {
    cp "$REPO"/conf/systemd/* .
    run -0 systemd-analyze verify ./carrelfs@agent-7.service ./carrelfs-{pull,gc}.{service,timer}
    [[ $output != *carrelfs* ]]
}

@test "the template unit's commands mount and unmount a view" {
    sed -En "s/%i/alice/g; s|/run/carrelfs-views|$T/views|g; s/^Exec[A-Za-z]+=-?//p" \
        "$REPO/conf/systemd/carrelfs@.service" >commands
    head -n 2 commands | CARRELFS_OPTIONS='--owner 1234' sh -e
    [ "$(stat -c %u views/alice)" = 1234 ]
    tail -n 1 commands | sh -e
    run ! mountpoint views/alice
}

@test "a user who is not root mounts through fusermount3, and can run" {
    run -0 as_nobody 666 'carrelfs mount alice view
        trap "carrelfs umount view" ERR
        echo note >view/file
        findmnt -no FSTYPE view
        carrelfs umount view
        trap - ERR
        cd work
        carrelfs run alice -- sh -c "id -u; cat /cache/file"
        ! grep -F "$HOME" /proc/self/mountinfo'
    [ "$output" = $'fuse.carrelfs\n'"$NOBODY"$'\nnote' ]
}

@test "a user who is not root has a /usr and a home of their own in a sandbox, and can join it" {
    run -0 as_nobody 666 'cd work
        carrelfs run alice -- sh -c "echo kept >~/file; echo joined >/tmp/note; touch ready
            until [ -e go ]; do sleep 0.05; done" &
        trap "touch go" EXIT
        until [ -e ready ]; do kill -0 $!; sleep 0.05; done
        carrelfs run alice -- sh -c "cat /tmp/note; stat -fc %T /usr; grep CapEff /proc/self/status"
        touch go
        wait
        carrelfs run alice -- sh -c "cat ~/file"'
    [ "$output" = $'joined\noverlayfs\nCapEff:\t0000000000000000\nkept' ]
}

@test "a user who is not root can warm" {
    mkdir profiles
    start_fixture made_up_npm "$T/npm-registry"
    jq -n --arg profiles "$T/profiles" --arg npm "http://$ADDRESS/" '{$profiles, registries: {$npm}}' >"$CARRELFS_CONFIG"
    jq -n '{folder: "gems", purl_type: "npm", env: {GEMS: "{cache}", GEMS_AT: "{registry}"},
        warm: {lockfiles: ["gems.lock"], tools: ["curl"], script: "gems.bash"}}' >profiles/gems.json
    cat >profiles/gems.bash <<'END'
rehearse() { curl -fsS -o /dev/null "$GEMS_AT$(<gems.lock)/-/$(<gems.lock)-1.0.0.tgz"; }
fill() { mkdir -p "$GEMS"; column 1 >"$GEMS/gems.lock"; chmod 555 "$GEMS"; mkdir -m 555 ro; }
END
    run -0 --separate-stderr as_nobody 666 'cd work
        echo rake >gems.lock
        carrelfs warm gems.lock >&2
        carrelfs warm -- sh -c "echo more >/cache/more" >&2
        carrelfs run alice --rm -- cat /cache/gems/gems.lock /cache/more
        find ../store/tmp ../store/views -mindepth 1'
    [ "$output" = $'rake\nmore' ]
}

@test "a user who may not open /dev/fuse is told what to change" {
    run -1 as_nobody 600 'carrelfs doctor | grep ^failed; carrelfs mount alice view'
    [[ ${lines[0]} == failed*fuse*"mode 0666"* ]]
    [[ ${lines[1]} == carrelfs:*/dev/fuse*"mode 0666"* ]]
}
