#!/usr/bin/env bats
# Go, cargo and Maven, on small packages from loopback; and ccache.
# bats file_tags=slow

load helpers
load servers
load tools

setup() {
    tools_setup
    start_small_registries
}

teardown() {
    tools_teardown
}

debian_plugin_version() {
    find "/usr/share/maven-repo/org/apache/maven/plugins/maven-$1-plugin" -name '*.jar' -printf '%h\n' |
        sed 's|.*/||' | sort -V | tail -n 1
}

@test "Go downloads no module after a warm, and fetches a revoked one again" {
    uses_debian go
    export GOPROXY=$REGISTRY/go GOSUMDB=off
    printf 'module project\n\ngo 1.19\n\nrequire example.test/Alpha v1.0.0\n' >go.mod
    printf 'package project\n\nimport alpha "example.test/Alpha"\n\nconst N = alpha.Name\n' >main.go
    GOMODCACHE=$T/resolving go mod tidy
    downloads_only_when_cold go.sum -- go build ./...
    base_has_purl pkg:golang/example.test/Alpha@v1.0.0 alpha.go
    fits_path_rules '\.(zip|mod)$'

    revoke_file alpha.go
    agent_runs later -- go build ./...
    [ "$(package_bytes)" -gt 0 ]
    carrelfs revoke --undo "$(sha256sum <"$(find "$T/resolving" -name alpha.go)" | cut -d' ' -f1)"
    fetch_by_name go pkg:golang/example.test/Alpha
}

@test "cargo downloads no crate after a warm, and its credentials stay out" {
    uses_debian cargo
    export CARGO_REGISTRIES_SMALL_INDEX=sparse+$REGISTRY/cargo/
    mkdir src "$HOME/.cargo"
    printf '[registries.small]\ntoken = "s3cret-word"\n' >"$HOME/.cargo/credentials.toml"
    cat >Cargo.toml <<'END'
[package]
name = "project"
version = "1.0.0"
edition = "2021"
links = "native"

[[bin]]
name = "tool"

[dependencies]
alpha = { version = "1", registry = "small" }
END
    mkdir src/bin
    echo 'fn main() {}' >build.rs
    echo 'fn main() { println!("{}", alpha::NAME); }' >src/bin/tool.rs
    CARGO_HOME=$T/resolving cargo generate-lockfile
    downloads_only_when_cold Cargo.lock -- cargo check --locked
    agent_runs offline --no-network -- cargo fetch --locked
    base_has_purl pkg:cargo/alpha@1.0.0 crate
    run -1 grep -v ^cargo/registry/ "$T/files"
    fits_path_rules 'registry/(cache|index)/'

    printf '[source.crates-io]\nreplace-with = "small"\n' >"$HOME/.cargo/config.toml"
    fetch_by_name cargo pkg:cargo/alpha

    echo 'beta = { git = "https://elsewhere.invalid/beta" }' >>Cargo.toml
    run -1 carrelfs warm .
    [[ $output == *elsewhere.invalid*--allow-source* ]]
}

@test "Maven downloads no artifact after a warm, under another mirror id too" {
    uses_debian mvn
    local site_version
    site_version=$(debian_plugin_version site)
    MAVEN_DEPENDENCY_PLUGIN_VERSION=$(debian_plugin_version dependency)
    export MAVEN_DEPENDENCY_PLUGIN_VERSION
    mkdir "$HOME/.m2"
    echo "<settings><mirrors><mirror><id>operators</id><mirrorOf>*</mirrorOf>
        <url>$REGISTRY/maven</url></mirror></mirrors></settings>" >"$HOME/.m2/settings.xml"
    sed s/operators/agents/ "$HOME/.m2/settings.xml" >settings.xml
    mkdir .mvn
    echo -XX:TieredStopAtLevel=1 >.mvn/jvm.config
    cat >pom.xml <<END
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>test.example</groupId><artifactId>project</artifactId><version>1</version>
  <packaging>pom</packaging>
  <url>https://elsewhere.invalid/home-page</url>
  <dependencies>
    <dependency>
      <groupId>test.example</groupId><artifactId>alpha</artifactId><version>1.0.0</version>
    </dependency>
  </dependencies>
  <build><plugins>
    <plugin><artifactId>maven-site-plugin</artifactId><version>$site_version</version></plugin>
  </plugins></build>
</project>
END
    downloads_only_when_cold pom.xml -- mvn -B -q -s settings.xml \
        "org.apache.maven.plugins:maven-dependency-plugin:$MAVEN_DEPENDENCY_PLUGIN_VERSION:copy-dependencies"
    [ -f "$T/of-fresh/target/dependency/alpha-1.0.0.jar" ]
    base_has_purl pkg:maven/test.example/alpha@1.0.0 example/alpha
    run ! grep _remote.repositories "$T/files"
    fits_path_rules 'example/alpha.*(jar|pom)$'
    fetch_by_name maven pkg:maven/test.example/alpha

    local listed=$T/second/test/example/alpha
    mkdir -p "$listed" "$T/ranged"
    echo '<metadata><versioning><versions><version>1.0.0</version></versions></versioning></metadata>' \
        >"$listed/maven-metadata.xml"
    sed -i 's|>\*<|>central<|' "$HOME/.m2/settings.xml"
    sed "s|>1.0.0<|>[1,2)<|; s|</project>|<repositories><repository><id>free-text</id>\\
        <url>file://$T/second</url></repository></repositories>&|" pom.xml >"$T/ranged/pom.xml"
    carrelfs warm "$T/ranged" --allow-source "file://$T/second" --ro "$T/second"
    base_files >"$T/files"
    run -1 grep free-text "$T/files"

    # The second repository stops the warm before anything is fetched.
    local repositories
    repositories=$(printf '<repository><url>%s</url></repository>' https://repo.maven.apache.org/maven2 http://elsewhere.invalid/r)
    sed -i "s|</project>|<repositories>$repositories</repositories>&|" pom.xml
    refused 1 'maven2" is outside' carrelfs warm .
    rm "$HOME/.m2/settings.xml"
    refused 1 'elsewhere.invalid/r" is outside' carrelfs warm .
}

@test "ccache hits on what the operator's command compiled" {
    uses_debian ccache
    echo 'int answer(void) { return 42; }' >answer.c
    local compile='ccache gcc -c answer.c && ccache --print-stats'
    run -0 cold_install -- sh -c "$compile"
    [[ $output == *$'\ncache_miss\t1'* ]]
    carrelfs warm -- ccache gcc -c answer.c
    rm answer.o
    run -0 agent_runs fresh --no-network -- sh -c "$compile"
    [[ $output == *$'\ndirect_cache_hit\t1'* && $output == *$'\ncache_miss\t0'* ]]
    [ -f "$T/of-fresh/answer.o" ]
    fits_path_rules '[MR]$'
}
