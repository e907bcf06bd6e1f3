#!/bin/sh
# Installs this checkout as a systemd service, upgrades to it, or removes the service.
set -eu
umask 022

usage="usage: sudo deploy/install.sh [uninstall]
Installs or upgrades the fusiond service, or removes it. Configuration, keys and recordings are always kept.
PYTHON names the interpreter (default: /usr/bin/python3), which must be 3.10 or later and have venv."

checkout=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-/usr/bin/python3}
root=${FUSIOND_ROOT:-} # stands in for / in tests
home=$root/opt/fusiond
cache=$root/var/cache/fusiond
config=$root/etc/fusiond/fusiond.toml
unit=$root/etc/systemd/system/fusiond.service
command=$root/usr/local/bin/fusiond

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

# Each release has its own folder, so that the running one is untouched until the new one is known to work.
build_release() {
    mkdir -p "$home"
    release=$(mktemp -d "$home/release-XXXXXX")
    trap 'rm -rf "$release"' EXIT
    trap 'exit 130' HUP INT TERM
    chmod 755 "$release"
    echo "Installing fusiond and its dependencies into $release"
    "$python" -m venv "$release" || fail "$python cannot make a virtual environment; install python3-venv"
    pip_install --target "$release/tools" uv
    "$release/tools/bin/uv" export --quiet --no-cache --project "$checkout" --python "$python" --frozen \
        --no-dev --extra all --no-emit-project --output-file "$release/requirements.txt"
    rm -r "$release/tools"
    pip_install --require-hashes --no-deps --requirement "$release/requirements.txt" # the versions in uv.lock
    pip_install --no-deps "$checkout"
}

pip_install() {
    "$release/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

# Machine code is kept under a digest of its source, so the running release's stays.
compile_release() {
    echo "Checking $config and compiling the engine"
    mkdir -p "$cache"
    chown fusiond:fusiond "$cache"
    as_service "$release/bin/fusiond" check "$config" >/dev/null || fail "the service is left as it was"
    as_service "$release/bin/python" -c 'import sys, fusiond; fusiond.Tracker(sys.argv[1])' "$config" ||
        fail "the service is left as it was"
}

as_service() {
    (cd / && runuser -u fusiond -- env NUMBA_CACHE_DIR="$cache" "$@")
}

switch_to_release() {
    previous=$(readlink "$home/current" || true)
    # As installed, since that is the unit which is known to work with the previous release.
    [ ! -e "$previous" ] || [ ! -e "$unit" ] || cp "$unit" "$previous/fusiond.service"
    trap - EXIT
    ln -sfn "$release" "$home/current"
    mkdir -p "$(dirname "$command")"
    ln -sfn "$home/current/bin/fusiond" "$command"
    install -D -m 644 "$checkout/deploy/fusiond.service" "$unit"
    systemctl daemon-reload
    systemctl enable --quiet fusiond
    if ! systemctl restart fusiond; then
        [ -e "$previous" ] || fail "the service did not start; see journalctl -u fusiond"
        ln -sfn "$previous" "$home/current"
        [ ! -e "$previous/fusiond.service" ] || install -m 644 "$previous/fusiond.service" "$unit"
        systemctl daemon-reload
        systemctl restart fusiond || true
        rm -rf "$release"
        fail "the new release did not start, so the previous one is back; see journalctl -u fusiond"
    fi
    for old in "$home"/release-*; do
        [ "$old" = "$release" ] || rm -rf "$old"
    done
}

install_service() {
    case $(readlink -f "$(command -v "$python")") in
    "") fail "there is no $python; set PYTHON" ;;
    /home/* | /root/*) fail "$python is in a home folder, which the service cannot read; set PYTHON" ;;
    esac
    build_release
    id fusiond >/dev/null 2>&1 ||
        useradd --system --user-group --home-dir /var/lib/fusiond --no-create-home --shell /usr/sbin/nologin fusiond
    [ -e "$config" ] || [ -L "$config" ] || install -D -m 644 "$checkout/config/fusiond.toml" "$config"
    compile_release
    switch_to_release
    echo "fusiond is running. Edit $config, then: systemctl reload fusiond; fusiond status --config $config"
}

uninstall_service() {
    [ ! -e "$unit" ] || systemctl disable --quiet --now fusiond
    [ "$(readlink "$command")" != "$home/current/bin/fusiond" ] || rm "$command"
    rm -rf "$unit" "$home" "$cache"
    systemctl daemon-reload
    echo "fusiond is removed. Kept: $(dirname "$config"), /var/lib/fusiond and the user fusiond"
}

case $* in
"" | install) action=install_service ;;
uninstall) action=uninstall_service ;;
-h | --help) echo "$usage" && exit 0 ;;
*) echo "$usage" >&2 && exit 2 ;;
esac
[ -n "$root" ] || [ "$(id -u)" = 0 ] || fail "run this as root"
systemctl show --property Version >/dev/null 2>&1 || fail "systemd is not running; use \`fusiond run\` directly"
$action
