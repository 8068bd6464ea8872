#!/usr/bin/env bats
# The further tools, and the things around an install: after a warm, the network is cut.
# shellcheck disable=SC2030,SC2031
# bats file_tags=slow

load helpers
load servers
load tools
load gateway-tools

setup() {
    tools_setup
}

teardown() {
    tools_teardown
}

# made_by COMMAND...: the project becomes what an agent with a gateway made of it.
made_by() {
    installs maker "$@"
    rm -rf "$T"/of-maker/{node_modules,env}
    cp -r "$T/of-maker/." .
}

@test "npm 12 is warmed, and installs from its own cache" {
    uses_from_conda node-22 nodejs=22
    uses_from_npm npm-12 npm@12
    start_proxied_registries
    echo '{"name": "project"}' >package.json
    made_by npm install alpha
    carrelfs warm .
    agent_runs fresh --network none -- npm ci --offline
    [ -f "$T/of-fresh/node_modules/alpha/index.js" ]
}

@test "uv installs from its own cache what a requirements.txt warmed" {
    uses_debian pip
    uses_from_conda uv uv
    start_proxied_registries
    echo alpha==1.0.0 >requirements.txt
    carrelfs warm requirements.txt
    agent_runs fresh --network none -- uv pip install --offline --target site -r requirements.txt
    [ -f "$T/of-fresh/site/alpha/__init__.py" ]
}

@test "Poetry installs offline, and is passed over beside a requirements.txt where it is missing" {
    uses_debian pip
    local without=$PATH
    uses_from_conda poetry poetry
    start_proxied_registries
    printf '[project]\nname = "project"\nversion = "1"\nrequires-python = ">=3.8"\n' >pyproject.toml
    made_by poetry add --lock alpha
    carrelfs warm .
    run -0 agent_runs fresh --network none -- poetry install --no-root
    [[ $output == *"Installing alpha"* ]]

    PATH=$without
    ! command -v poetry || return 0
    refused 1 "needs poetry" carrelfs warm .
    touch requirements.txt
    run -0 carrelfs warm .
    [[ $output == *"poetry is not on PATH"* ]]
}

@test "Gradle resolves offline" {
    uses_from_conda gradle gradle
    start_proxied_registries
    gradle_project alpha
    carrelfs warm .
    fetched https://repo.maven.apache.org/maven2/test/example/alpha/1.0.0/alpha-1.0.0.jar
    agent_runs fresh --network none -- gradle --no-daemon --quiet copyLibraries
    [ -f "$T/of-fresh/libraries/alpha-1.0.0.jar" ]
}

@test "conda finds in its own cache what micromamba warmed" {
    needs_program micromamba
    uses_from_conda conda conda
    start_proxied_registries
    printf '@EXPLICIT\n%sconda-forge/noarch/alpha-1.0.0-0.tar.bz2\n' "$PUBLIC_CONDA" >explicit.txt
    carrelfs warm explicit.txt
    agent_runs fresh --network none -- conda create --offline --yes --prefix ./env --file explicit.txt
    [ -f "$T/of-fresh/env/alpha" ]
}

@test "Go compiles nothing that the operator's command compiled" {
    uses_debian go
    own_home
    printf 'module project\n\ngo 1.19\n' >go.mod
    printf 'package project\n\nconst N = 1\n' >project.go
    local build=(go build -trimpath -v ./...)
    run -0 cold_install -- "${build[@]}"
    [ "$output" = project ]
    carrelfs warm -- "${build[@]}"
    run -0 agent_runs fresh --network none -- "${build[@]}"
    [ -z "$output" ]
    fits_path_rules 'go-build/.*-[ad]$'
}

@test "corepack runs a pinned package manager offline, and warm says what to do without signatures" {
    uses_from_conda node-22 nodejs=22
    local older=$PATH
    uses_from_npm corepack-0.36 corepack@0.36
    local newer=$PATH
    PATH=$older
    start_proxied_registries
    echo '{"name": "project", "packageManager": "pnpm@1.0.0"}' >package.json
    run -1 carrelfs warm package.json
    [[ $output == *"gives no signature"*"pnpm@1.0.0+sha512."*COREPACK_INTEGRITY_KEYS=0* ]]

    local digest
    digest=$(agent_runs maker --network packages -- npm view pnpm dist.integrity |
        cut -d- -f2 | base64 -d | od -An -v -tx1 | tr -d ' \n')
    echo "{\"name\": \"project\", \"packageManager\": \"pnpm@1.0.0+sha512.$digest\"}" >package.json
    carrelfs warm package.json
    run -0 agent_runs fresh --network none -- corepack pnpm
    [[ $output == *"pnpm ran"* ]]

    PATH=$newer
    run -0 agent_runs newer --network none -- corepack pnpm
    [[ $output == *"pnpm ran"* ]]
}

@test "warm says how to go on when pnpm cannot switch to a pinned version" {
    uses_from_npm pnpm-10 pnpm@10
    start_proxied_registries
    echo '{"name": "project"}' >package.json
    made_by pnpm add alpha
    sed -i 's/^{/{"packageManager": "pnpm@1.0.0",/' package.json
    run -1 carrelfs warm pnpm-lock.yaml
    [[ $output == *signature*npm_config_manage_package_manager_versions=false* ]]
    export npm_config_manage_package_manager_versions=false
    carrelfs warm pnpm-lock.yaml
    agent_runs fresh --network none -- pnpm install --frozen-lockfile
}

@test "rustup's cargo starts under run, and its logins stay out" {
    uses_debian cargo
    # Neither Debian 12 nor conda-forge has it, so it cannot be installed here.
    command -v rustup >/dev/null || skip "rustup is not installed"
    own_home
    unset RUSTUP_HOME CARGO_HOME RUSTUP_TOOLCHAIN
    mkdir -p "$HOME/.cargo/bin"
    cp -L "$(command -v rustup)" "$HOME/.cargo/bin/rustup"
    ln -s rustup "$HOME/.cargo/bin/cargo"
    PATH=$HOME/.cargo/bin:$PATH
    rustup toolchain link debian /usr
    rustup default debian
    echo "$SECRET" >"$HOME/.cargo/credentials.toml"
    # shellcheck disable=SC2016
    run -0 agent_runs a --network none -- sh -c 'command -v cargo && cargo --version && ls "$0"' "$HOME/.cargo"
    [[ $output == *"$HOME/.cargo/bin/cargo"$'\ncargo 1.'*$'\nbin' ]]
}
