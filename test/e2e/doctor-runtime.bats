#!/usr/bin/env bats
# What `carrelfs doctor` says of the engines' config files.

load helpers

setup() {
    common_setup
    needs_fuse
    command -v runc >/dev/null || cannot "runc is not installed"
    # The very lines that the manual gives.
    example json >daemon.json
    example toml 1 >containers.conf
    example toml 2 >config.toml
}

teardown() {
    common_teardown
}

# example LANGUAGE [NTH]: a block of the page on containers, for the program in the build folder.
example() {
    awk -v fence='```'"$1" -v nth="${2:-1}" '/^```/ { inside = $0 == fence && ++seen == nth; next } inside' \
        "$REPO/docs/containers.md" | sed "s|/usr/bin/carrelfs-runtime|$BUILD/fs/carrelfs-runtime|"
}

# finds STATUS TEXT FILE...
finds() {
    local files=("${@:3}")
    { carrelfs doctor --json "${files[@]/#/--engine-config=}" || true; } | tee /dev/stderr | jq -e --arg status "$1" --arg text "$2" \
        'any(.checks[]; (.name == "runtime" or .name == "harness") and .status == $status and (.message | contains($text)))'
}

@test "the documented set-up of each engine passes, with a BOM and CRLF too" {
    for form in clean saved; do
        [ $form = clean ] || sed -i '1s/^/\xef\xbb\xbf/; s/$/\r/' daemon.json containers.conf config.toml
        finds ok 'Docker the runtime "carrelfs", which wraps runc' daemon.json
        finds ok 'Podman the runtime "carrelfs"' containers.conf
        finds ok 'containerd the runtime "carrelfs"' config.toml
    done
    carrelfs doctor --engine-config config.toml
}

@test "each mistake in an engine's file fails, and is named" {
    while IFS='|' read -r text change; do
        jq "$change" daemon.json >changed.json
        finds failed "$text" changed.json
    done <<'EOF'
cannot run /absent/carrelfs-runtime|.runtimes.carrelfs.path = "/absent/carrelfs-runtime"
nor a script that runs it|.runtimes.carrelfs.path = "/bin/true"
nor a script that runs it|.runtimes.carrelfs.path = "/usr/bin"
give its absolute path|.runtimes.carrelfs.path = "carrelfs-runtimes"
--carrelfs-bsae: there is no such setting|.runtimes.carrelfs.runtimeArgs = ["--carrelfs-bsae=a"]
'team-z' has no base yet|.runtimes.carrelfs.runtimeArgs = ["--carrelfs-base", "team-z"]
cannot find the OCI runtime absent|.runtimes.carrelfs.runtimeArgs = ["--carrelfs-oci-runtime=absent"]
no container engine is set up|del(.runtimes)
EOF
    sed /^version/d config.toml >unversioned.toml
    finds failed "version = 2" unversioned.toml
    sed 's/^version.*/version = 2/' config.toml >second.toml
    finds failed 'must be under plugins."io.containerd.grpc.v1.cri"' second.toml
    sed -i s/cri.v1.runtime/grpc.v1.cri/ second.toml
    finds failed 'the default runtime "runc" needs a table too' second.toml
    sed 's/}$/, SystemdCgroup = true}/' config.toml >systemd.toml
    finds failed "SystemdCgroup differs" systemd.toml
    sed -i s/runc.v2/runsc.v1/ config.toml
    finds failed "runtime_type must be" config.toml
    echo '[engine' >containers.conf
    finds failed "containers.conf: line 1" containers.conf
    run -1 carrelfs doctor --engine-config missing.json
}

@test "a mistake in the config's runtime settings fails, and annotations under Podman warn" {
    echo '{"runtime": {"quota": "lots"}}' >"$CARRELFS_CONFIG"
    run -1 carrelfs doctor
    [[ $output == *'"runtime", "quota"'* ]]
    echo '{"runtime": {"annotations": {"base": ["none"]}}}' >"$CARRELFS_CONFIG"
    finds warning "an image can choose" containers.conf
}

@test "the harnesses' files and the RuntimeClass pass, and what is missing from each is named" {
    local recipes=$REPO/conf text change
    sed "s|/usr/bin/|$BUILD/fs/|" "$recipes/harnesses/daemon.json" >both.json
    finds ok "under carrelfs" both.json "$recipes/harnesses/harbor.yaml"
    finds ok "under carrelfs" both.json "$recipes/harnesses/inspect.yaml"
    finds ok "under carrelfs" config.toml "$recipes/kubernetes/runtime-class.yaml"
    finds failed 'no working runtime "carrelfs-compose"' daemon.json "$recipes/harnesses/harbor.yaml"
    finds failed 'no working runtime "carrelfs"' daemon.json "$recipes/kubernetes/runtime-class.yaml"
    while IFS='|' read -r text change; do
        sed "$change" "$recipes/harnesses/harbor.yaml" >changed.yaml
        finds failed "$text" both.json changed.yaml
    done <<'END'
add internal: true|/internal/d
leads to the host's ports|s/"true"/"false"/
tasks share it|s/internal/external/
none of its services|/runtime:/d
"db": it is on the host's network|s/^services:/&\n  db: {network_mode: host}/
"db": its network "other" leads outside|s/^services:/&\n  db: {networks: [other]}/
cannot reach the other services|s/^services:/&\n  db: {}/; s/carrelfs-compose/carrelfs/
END
}

@test "a channel that only an engine's argument opens fails, and one that the config names warns" {
    local health='[.checks[] | select(.name | test("^(network|leaky)")) | "\(.name) \(.status)"] | join(", ")'
    jq '.runtimes.carrelfs.runtimeArgs = ["--carrelfs-network=host"]' daemon.json >changed.json
    run -1 carrelfs doctor --json --engine-config changed.json
    [ "$(jq -r "$health" <<<"$output")" = "network failed" ]
    echo '{"runtime": {"annotations": {"network": ["none", "host"]}},
        "bases": {"team": {"leaky_fast_downloads": true}}}' >"$CARRELFS_CONFIG"
    run -0 carrelfs doctor --json --engine-config changed.json
    [ "$(jq -r "$health" <<<"$output")" = "network warning, leaky_fast_downloads warning" ]
}
