#!/usr/bin/env bats
# carrelfs-runtime over runc, called as an engine calls it.
# shellcheck disable=SC2016 # the container's shell expands these

load helpers
load servers
load runtime

setup() {
    runtime_setup
    mkdir -p root/{bin,proc,dev,sys,cache,etc/carrelfs,usr/local/bin}
    touch root/usr/local/bin/carrelfs-verify
    cp -a "$ENGINES/image/root/bin" root/
    ID=c$RANDOM$RANDOM
}

teardown() {
    local id
    for id in $(runc --root "$T/state" list -q); do
        oci delete --force "$id"
    done
    servers_teardown
    common_teardown
}

oci() {
    carrelfs-runtime --root "$T/state" "$@"
}

# bundle SCRIPT [FILTER]: makes the bundle $T/bundle. The filter is jq's, and changes config.json.
bundle() {
    rm -rf bundle
    mkdir bundle
    runc spec --bundle bundle
    jq --arg root "$T/root" --arg script "$1" '.root.path = $root
        | .process += {terminal: false, args: ["sh", "-ec", $script], user: {uid: 1000, gid: 1001}}
        | '"${2:-.}" bundle/config.json >bundle/new.json
    mv bundle/new.json bundle/config.json
}

# runs [OPTION]...: the bundle, to its end.
runs() {
    local status=0
    oci "$@" run --bundle bundle "$ID" </dev/null || status=$?
    soon_nothing_is_left
    return "$status"
}

# starts ID [FILTER]: a container that waits.
starts() {
    bundle 'exec sleep 600' "${2:-.}"
    mv bundle "bundle-$1"
    oci create --bundle "bundle-$1" "$1" </dev/null >"$1.log" 2>&1 3>&-
    oci start "$1"
}

# Leaves a filter in WITH_USR that gives a container the host's programs.
borrow_usr() {
    ln -s usr/lib usr/lib64 root/
    WITH_USR='.mounts += [{destination: "/usr", type: "bind", source: "/usr", options: ["rbind", "ro"]}]'
}

@test "a container gets a new view of the base that its user owns, and every profile's variables" {
    import_sample_base
    bundle 'stat -c %u:%g /cache; cat /cache/small; test ! -e /cache/note; touch /cache/note; env; test -s "$APT_CONFIG"'
    for _ in 1 2; do
        run -0 runs
        [ "${lines[*]:0:2}" = "1000:1001 from the base" ]
    done
    mkdir plain
    for name in $(carrelfs env plain --json | jq -r 'keys[]' | grep -vE '^npm_config_(store_dir|preferred)'); do
        [[ $output == *$'\n'"$name="* ]]
    done
    [ "$(jq '[.mounts[] | select(.destination == "/cache")] | length' bundle/config.json)" = 1 ]
}

@test "in a user namespace the view belongs to the user as the host sees it" {
    starts "$ID" '.linux.namespaces += [{type: "user"}]
        | .linux.uidMappings = [{containerID: 0, hostID: 200000, size: 500}, {containerID: 500, hostID: 300000, size: 1000}]
        | .linux.gidMappings = [{containerID: 0, hostID: 400000, size: 2000}]'
    [ "$(oci exec "$ID" sh -ec 'echo hello >/cache/note; stat -c %u:%g /cache')" = 1000:1001 ]
    [ "$(stat -c %u:%g store/tmp/*/view/note)" = 300500:401001 ]
}

@test "a variable that is set is kept, in either case, unless it is what env prints" {
    bundle 'echo "$PIP_CACHE_DIR ${npm_config_cache-unset} $APT_CONFIG"' \
        '.process.env += ["PIP_CACHE_DIR=/mine", "NPM_CONFIG_CACHE=/mine", "APT_CONFIG=/cache/.carrelfs/apt.conf"]'
    [ "$(runs)" = "/mine unset /etc/carrelfs/apt.conf" ]
    bundle 'echo "$CARGO_HOME"' '.process.env += ["cargo_home=/mine"]'
    [ "$(runs)" = /cache/cargo ]
}

@test "linked mode changes the variables, and allowed hosts reach the gateway" {
    bundle 'echo "${BUN_INSTALL_GLOBAL_STORE:-}"'
    [ "$(runs --carrelfs-linked)" = 1 ]
    [ "$(runs)" != 1 ]
    configure '{runtime: {allow_hosts: ["127.0.0.1:4001", "127.0.0.1:4002"]}}'
    bundle 'netstat -ltn'
    [[ $(runs | sort) == *:4001*:4002* ]]
    [[ $(runs --carrelfs-allow-hosts 127.0.0.1:4003 | grep :400) == *:4003* ]]
}

@test "prefetch downloads once what the working directory's lockfile names, and follows no symlink out" {
    servers_setup
    start_made_up_npm
    configure '{runtime: {network: "none"}}'
    mkdir -p volume/real private root/work
    url=http://$ADDRESS/wanted/-/wanted-1.0.0.tgz
    jq -n --arg url "$url" '{lockfileVersion: 3, packages: {"node_modules/wanted": {version: "1.0.0", resolved: $url}}}' |
        tee volume/real/package-lock.json >private/package-lock.json
    ln -s "$T/private" volume/link
    volume=".mounts += [{destination: \"/work\", source: \"$T/volume\", options: [\"rbind\"]}]"
    bundle "wget -Y off -qO- $url | tar -tz" "$volume | .process.cwd = \"/work/real\""
    run ! runs
    for _ in 1 2; do
        run -0 runs --carrelfs-prefetch
        [[ $output == *package/data* ]]
    done
    [ "$(transfers_of wanted)" = 1 ]
    bundle true "$volume | .process.cwd = \"/work/link\""
    run runs --carrelfs-prefetch
    [[ $output == *"nothing is prefetched: cannot open the working directory"* ]]
}

@test "a create that is killed while it prefetches leaves nothing" {
    servers_setup
    mkdir silent volume
    python3 -c 'import signal, socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1], file=open("silent/port", "w"), flush=True)
kept = server.accept()
open("silent/asked", "w")
signal.pause()' 3>&- &
    SERVERS+=($!)
    eventually test -s silent/port
    npm_config_registry=http://127.0.0.1:$(<silent/port)/ configure '{prefetch_seconds: 600, runtime: {prefetch: true}}'
    echo '{"packages": {"node_modules/wanted": {"version": "1.0.0"}}}' >volume/package-lock.json
    bundle true '.process.cwd = "/work" | .mounts += [{destination: "/work", source: (env.T + "/volume"), options: ["rbind"]}]'
    carrelfs-runtime --root "$T/state" create --bundle bundle "$ID" </dev/null >create.log 2>&1 3>&- &
    eventually test -e silent/asked
    kill -KILL $!
    soon_nothing_is_left
}

@test "a container gets none of the variables of which npm warns" {
    bundle env
    run -0 runs
    [[ $output == *npm_config_cache=* && ! $output =~ [^p]npm_config_(store_dir|preferred) ]]
}

@test "a number in config.json that needs all 64 bits reaches the real runtime as it was" {
    bundle 'echo "$TEXT"' '.process.env += ["TEXT=\" 18446744073709551615 \\"]
        | .process.rlimits += [{type: "RLIMIT_FSIZE", soft: "HUGE", hard: "HUGE"}]'
    sed -i 's/"HUGE"/18446744073709551615/' bundle/config.json
    [ "$(runs)" = "\" 18446744073709551615 \\" ]
    grep -q '"soft":18446744073709551615,' bundle/config.json
}

@test "a volume at /cache is not hidden: the view and the variables move" {
    mkdir -m 777 volume
    mkdir -p root/var/cache/carrelfs
    bundle 'touch /cache/data "$CARRELFS_CACHE/note"; echo "$npm_config_cache"; cat "$APT_CONFIG"' \
        ".mounts += [{destination: \"/cache\", source: \"$T/volume\", options: [\"bind\"]}]"
    run -0 runs
    [[ $output == *"its view is at /var/cache/carrelfs"*/var/cache/carrelfs/npm*/var/cache/carrelfs/apt* ]]
    [ "$(ls volume)" = data ]
}

@test "the files of an image's own /cache are not hidden" {
    echo theirs >root/cache/data
    bundle 'cat /cache/data; echo "$CARRELFS_CACHE"'
    [ "$(runs | xargs)" = "theirs /var/cache/carrelfs" ]
}

@test "no volume is hidden through a symlink or by another spelling" {
    mkdir -m 777 volume
    local volume="source: \"$T/volume\", options: [\"bind\"]"
    bundle 'echo "$CARRELFS_CACHE"' ".mounts += [{destination: \"//cache\", $volume}]"
    [ "$(runs)" = /var/cache/carrelfs ]
    rmdir root/cache
    ln -s /work root/cache
    bundle 'touch /cache/data' ".mounts += [{destination: \"/work\", $volume}]"
    runs
    [ "$(ls volume)" = data ]
    bundle true ".mounts += [{destination: \"/var/cache/carrelfs\", $volume}]"
    run ! runs
    [[ $output == *"no place for its view"* ]]
}

@test "the image is left with no empty program in place of carrelfs-verify" {
    rm root/usr/local/bin/carrelfs-verify
    bundle 'carrelfs-verify --help'
    runs
    [[ -e root/usr/local/bin/carrelfs-verify && ! -x root/usr/local/bin/carrelfs-verify ]]
}

@test "exec finds the container's variables however the runtime's root is spelled" {
    starts "$ID"
    jq '.process | .env = ["PATH=/bin"] | .args = ["env"]' "bundle-$ID/config.json" >process.json
    carrelfs-runtime --root ./state/ exec --process process.json "$ID" | grep CARRELFS_CACHE=/cache
}

@test "the base and the quota come from the config, and the runtime's arguments outrank it" {
    import_sample_base
    mkdir other
    echo team >other/small
    carrelfs base import other --base team-a
    configure '{runtime: {base: "team-a", quota: "1M"}}'
    bundle 'cat /cache/small; dd if=/dev/zero of=/cache/big bs=1M count=2 status=none'
    run ! runs
    [[ $output == *team* && $output == *"quota exceeded"* ]]
    [ "$(runs --carrelfs-base current --carrelfs-quota=4M)" = "from the base" ]
    run ! runs --carrelfs-base none
    [[ $output == *"No such file"* ]]
}

@test "an annotation chooses only among what the config lists, and a variable chooses nothing" {
    mkdir other
    echo team >other/secret
    carrelfs base import other --base team-a
    bundle 'ls /cache' '.annotations = {"carrelfs.base": "team-a", "carrelfs.principal": "alice"}
        | .process.env += ["CARRELFS_BASE=team-a", "CARRELFS_STORE=/nowhere"]'
    run -0 runs
    [[ $output == *"carrelfs.base is ignored"*"carrelfs.principal is ignored"* && $output != *secret* ]]

    configure '{runtime: {annotations: {base: ["team-b"]}}}'
    run ! runs
    [[ $output == *"carrelfs.base may not be 'team-a'"* ]]
    configure '{runtime: {annotations: {base: ["team-a", "team-b"]}}}'
    run -0 runs
    [[ $output == *secret* ]]
}

@test "naming a pod gives its view only to a container in the pod's network" {
    in_pod=".annotations = {\"io.kubernetes.cri.sandbox-id\": \"$ID\"}"
    starts "$ID" "$in_pod"
    network=/proc/$(oci state "$ID" | jq .pid)/ns/net
    in_network="(.linux.namespaces[] | select(.type == \"network\")).path = \"$network\""
    starts "$ID-member" "$in_pod | $in_network"
    oci exec "$ID-member" touch /cache/note
    starts "$ID-fellow" "$in_pod | $in_network"
    oci exec "$ID-fellow" test -e /cache/note

    starts "$ID-stranger" "$in_pod"
    run -1 oci exec "$ID-stranger" test -e /cache/note
    grep -q "gets a view of its own" "$ID-stranger.log"
    run -1 grep pod_id "$(grep -rl "$ID-stranger" "$CARRELFS_STORE/packages/logs")"
}

@test "a pod's running container sees what a later one prefetched, though it had looked before" {
    servers_setup
    start_made_up_npm
    configure '{runtime: {network: "none", prefetch: true}}'
    mkdir volume
    echo '{"packages": {"node_modules/wanted": {"version": "1.0.0"}}}' >volume/package-lock.json
    in_pod=".annotations = {\"io.kubernetes.cri.sandbox-id\": \"$ID\"}"
    starts "$ID" "$in_pod"
    in_pod+=" | (.linux.namespaces[] | select(.type == \"network\")).path = \"/proc/$(oci state "$ID" | jq .pid)/ns/net\""
    starts "$ID-early" "$in_pod"
    oci exec "$ID-early" sh -c 'mkdir /cache/npm; ls /cache /cache/npm; ! ls /cache/registry && ! ls /cache/npm/_cacache'
    starts "$ID-late" "$in_pod | .process.cwd = \"/work\"
        | .mounts += [{destination: \"/work\", source: \"$T/volume\", options: [\"rbind\"]}]"
    [ "$(oci exec "$ID-early" find /cache/registry /cache/npm/_cacache -type f | wc -l)" = 4 ]
    [ "$(oci exec "$ID-early" find /cache -type f | wc -l)" = 4 ]
}

@test "containers share no file through which a lock could pass" {
    init='.mounts += [{destination: "/sbin/docker-init", source: "/bin/true", options: ["bind", "ro"]}]'
    starts "$ID-a" "$init"
    starts "$ID-b" "$init"
    list='stat -c %d /usr/local/bin/carrelfs-verify /etc/carrelfs /cache /sbin/docker-init'
    [ -z "$(comm -12 <(oci exec "$ID-a" sh -c "$list" | sort) <(oci exec "$ID-b" sh -c "$list" | sort))" ]
    [ "$(oci exec "$ID-a" sh -c "$list" | wc -l)" = 4 ]
}

@test "a container cannot read the host's list of locks" {
    borrow_usr
    # Unmasked, the list would have at least the container's own lock.
    bundle '/usr/bin/flock /dev/shm cat /proc/locks; echo end' "$WITH_USR"
    [ "$(runs)" = end ]
}

@test "a container's root cannot change the mode of a file in /proc, which all would see" {
    borrow_usr
    # Each is given the mode that it has, so that a failure of this test changes nothing.
    # shellcheck disable=SC2016 # the container's shell expands it
    bundle 'for f in /proc/cpuinfo /proc/meminfo /proc/tty/drivers; do /usr/bin/chmod --reference $f $f || :; done 2>&1
        echo 500 >/proc/self/oom_score_adj && echo end' "$WITH_USR"
    run -0 runs
    [[ $(grep -c 'Read-only file system' <<<"$output") == 3 && ${lines[-1]} == end ]]
}

@test "a launch reads neither the host's processes nor the other containers' folders" {
    starts "$ID-other"
    oci exec "$ID-other" sh -c 'for i in $(seq 20); do sleep 600 </dev/null >/dev/null 2>&1 & done' 3>&-
    bundle 'exec sleep 600'
    traced=(strace -v -y -s 300 -e trace=getdents64 -A -o listed carrelfs-runtime --root "$T/state")
    "${traced[@]}" create --bundle bundle "$ID" </dev/null >"$ID.log" 2>&1 3>&-
    "${traced[@]}" start "$ID"
    grep -q 'd_name="cpuinfo"' listed
    # The read that ends the list of files has room for a few processes.
    (($(grep '</proc>' listed | grep -o 'd_name="[0-9]' | wc -l) < 20))
    run ! grep "<$CARRELFS_STORE/tmp>" listed
}

@test "a container cannot leave a key in the kernel, whatever its seccomp profile allows" {
    borrow_usr
    cat >root/keys.py <<END
import ctypes, errno
for name in b"add_key", b"keyctl", b"request_key":
    call = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(name)
    ctypes.CDLL(None, use_errno=True).syscall(call, 0, 0, 0, 0, 0)
    print(errno.errorcode[ctypes.get_errno()])
END
    for profile in null '{defaultAction: "SCMP_ACT_ALLOW", syscalls: [
        {names: ["keyctl", "chroot"], action: "SCMP_ACT_LOG"}, {names: ["add_key"], action: "SCMP_ACT_LOG"}]}'; do
        bundle '/usr/bin/python3 /keys.py' "$WITH_USR | .linux.seccomp = $profile"
        [ "$(runs | xargs)" = "ENOSYS ENOSYS ENOSYS" ]
    done
    [ "$(jq -c '.linux.seccomp.syscalls[0].names' bundle/config.json)" = '["chroot"]' ]
}

@test "git works for a user who has no cache in the view" {
    borrow_usr
    starts "$ID" "$WITH_USR"
    run -0 oci exec "$ID" git config --get-all include.path
    [ "${lines[*]}" = /etc/carrelfs/gitconfig ]
    jq '.process | .user.uid = 2000 | .args = ["git", "config", "--get-all", "include.path"]
        | .env = ["PATH=/usr/bin"]' "bundle-$ID/config.json" >process.json
    [ "$(oci exec --process process.json "$ID")" = /etc/carrelfs/gitconfig ]
}

@test "another user in the container can write to the view only with any_user" {
    starts "$ID-a"
    run ! oci exec --user 2000 "$ID-a" mkdir /cache/npm
    configure '{runtime: {any_user: true}}'
    starts "$ID-b"
    oci exec --user 2000 "$ID-b" mkdir /cache/npm
    oci exec "$ID-b" touch /cache/npm/file
}

@test "su takes none of root's caches to another user, and keeps what the task has set" {
    printf '%s\n' root:x:0:0::/:/bin/sh agent:x:1000:1000::/:/bin/sh >root/etc/passwd
    printf '%s\n' root:x:0: agent:x:1000: >root/etc/group
    as_root='.process.user = {uid: 0, gid: 0} | .process.capabilities[] += ["CAP_SETUID", "CAP_SETGID"]'
    # Unlike any other shell, this busybox takes its own su without looking at PATH.
    bundle 'echo "$npm_config_cache"; export PIP_CACHE_DIR=/cache/mine
        $(which su) agent -c "id -u; env | grep [=:]/cache | sort; echo \$npm_config_update_notifier; mkdir /cache/npm || echo refused"' "$as_root"
    run -0 --separate-stderr runs
    [ "${lines[*]}" = "/cache/npm 1000 CARRELFS_CACHE=/cache PIP_CACHE_DIR=/cache/mine false refused" ]
    [[ ! -s root/usr/local/sbin/su && ! -x root/usr/local/sbin/su ]]
}

@test "the script ahead of su reads no BASH_ENV, and passes over an empty program" {
    printf '%s\n' root:x:0:0::/:/bin/sh agent:x:1000:1000::/:/bin/sh >root/etc/passwd
    printf '%s\n' root:x:0: agent:x:1000: >root/etc/group
    ldd /bin/bash | grep -o '/[^ ]*' | xargs cp -L --parents -t root /bin/bash
    echo 'echo sourced' >root/etc/bash-env
    as_root='.process.user = {uid: 0, gid: 0} | .process.capabilities[] += ["CAP_SETUID", "CAP_SETGID"]'
    bundle 'BASH_ENV=/etc/bash-env timeout 20 /usr/local/sbin/su agent -c "id -u; echo \$BASH_ENV \${npm_config_cache-unset}"' "$as_root"
    run -0 --separate-stderr runs
    [ "${lines[*]}" = "1000 /etc/bash-env unset" ]
    # As in an image that was committed, and then had a chmod -R.
    chmod +x root/usr/local/sbin/su
    run -0 --separate-stderr runs
    [ "${lines[*]}" = "1000 /etc/bash-env unset" ]
}

@test "carrelfs-verify checks provenance in an image with no libraries, and only verify is a read" {
    import_sample_base
    starts "$ID"
    digest=$(sha256sum <seed/small | cut -d' ' -f1)
    [ "$(oci exec "$ID" carrelfs-verify inspect --json /cache/small | jq -r '.[0].sha256')" = "$digest" ]
    run carrelfs trace "$digest"
    [[ $output != *container-* ]]

    oci exec "$ID" sh -c 'echo mine >/cache/note'
    [ "$(oci exec "$ID" carrelfs-verify verify /cache/small /cache/note)" = "2 verified, 0 failed" ]
    run -1 oci exec "$ID" carrelfs-verify verify /bin/busybox
    carrelfs key export --store "$T/another" >root/another.pem
    run -1 oci exec "$ID" carrelfs-verify verify --key /another.pem /cache/small
    run -0 carrelfs trace "$digest"
    [[ $output == *container-* ]]
}

@test "a mistake in the settings stops a new container, names itself in the log, and stops no delete" {
    starts "$ID-old"
    bundle 'echo started'
    while IFS='|' read -r settings text; do
        configure "{runtime: $settings}"
        run -1 oci --log log.json --log-format json run --bundle bundle "$ID" </dev/null
        [[ $output == "carrelfs-runtime: "*"$text"* ]]
        [ "$(jq -rs 'last | "\(.level) \(.msg)"' log.json)" = "error $output" ]
    done <<'EOF'
{oci_runtime: "absent"}|cannot find the OCI runtime absent
{base: "0123456789abcdef"}|cannot make the container's view
{netwrok: "none"}|"netwrok": there is no such setting
{network: "all"}|give host, packages or none
{annotations: {oci_runtime: ["sh"]}}|no annotation may set it
{quota: "lots"}|'lots' is not a size
EOF
    run -1 oci --carrelfs-base
    [[ $output == *"--carrelfs-base needs a value"* ]]
    oci delete --force "$ID-old"
    soon_nothing_is_left
}

@test "delete takes the view and its processes away, may come twice, and spares a running container" {
    starts "$ID"
    [ -n "$(helper_processes carrelfs-server)" ]
    run ! oci delete "$ID"
    oci exec "$ID" touch /cache/note
    oci delete --force "$ID"
    nothing_is_left
    oci delete --force "$ID"
}

@test "a create that the real runtime fails leaves nothing, with no delete" {
    for mistake in '.process.args = ["absent"]' '.root.path = "/absent"'; do
        bundle true "$mistake"
        run -1 oci create --bundle bundle "$ID"
        [[ $output == *absent* && -e bundle/carrelfs-added.json ]]
        soon_nothing_is_left
    done
}

# bats test_tags=slow
@test "a kill of the wrapper at any call leaves no mount or process, and gc removes the rest" {
    carrelfs view list
    bundle true
    kills=0
    for call in flock renameat2 bind clone wait4 connect sendto write ftruncate execve; do
        for ((nth = 1; ; nth++)); do
            # The first execve is the wrapper's own.
            [ $call$nth != execve1 ] || continue
            status=0
            strace -o /dev/null -e inject=$call:signal=KILL:when=$nth \
                carrelfs-runtime --root "$T/state" --carrelfs-oci-runtime true create --bundle bundle "$ID" ||
                status=$?
            ((status != 0)) || break
            [ "$status" = 137 ]
            kills=$((kills + 1))
            eventually has_no_mount_or_process
            carrelfs gc >/dev/null
            nothing_is_left
        done
        soon_nothing_is_left
    done
    ((kills >= 10))
}

has_no_mount_or_process() {
    [ -z "$(helper_processes)" ] && ! grep -qF "$CARRELFS_STORE" /proc/self/mountinfo
}

@test "after every helper was killed at once, as in a reboot, gc or delete or a new create clears up" {
    starts "$ID-a"
    kill_helpers
    runc --root state delete --force "$ID-a"
    run ! nothing_is_left
    carrelfs gc
    nothing_is_left

    starts "$ID-b"
    kill_helpers
    oci delete --force "$ID-b"
    nothing_is_left

    starts "$ID"
    oci exec "$ID" touch /cache/note
    kill_helpers
    runc --root state delete --force "$ID"
    bundle 'test ! -e /cache/note'
    runs
}

@test "the view's and the gateway's processes end when their supervisor is killed" {
    starts "$ID"
    [ -n "$(helper_processes carrelfs-front)" ]
    helpers=$(helper_processes)
    kill -KILL "$(helper_processes carrelfs-super)"
    for pid in $helpers; do
        eventually has_ended "$pid"
    done
    oci delete --force "$ID"
    nothing_is_left
}

@test "a package that did not come through the container's gateway is logged too" {
    bundle 'test -n "$NODE_EXTRA_CA_CERTS"; mkdir -p /cache/go/cache/download/example.test/aside/@v
        echo zip >/cache/go/cache/download/example.test/aside/@v/v1.0.0.zip'
    runs
    grep -r 'pkg:golang/example.test/aside@v1.0.0.*"view"' "$CARRELFS_STORE/packages/logs"
}

@test "gc leaves a running container's view alone" {
    starts "$ID"
    oci exec "$ID" sh -c 'echo hello >/cache/note'
    carrelfs gc
    [ "$(oci exec "$ID" cat /cache/note)" = hello ]
}
